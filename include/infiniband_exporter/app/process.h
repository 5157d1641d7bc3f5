#pragma once

#include <functional>

namespace ibx::app {

// Fits the process to how it was started and to a site's limits. Call it first, before any thread.
void prepare_process();

// To be called before the first thread starts, and after the last fork, which shrinks the table again.
void enlarge_descriptor_table();

// A thread that is stuck in a driver keeps its whole process from ending, and whoever waits for it. So `work` runs in a
// child, which is left behind in that case. Both processes return the exit status. Call it before any thread.
int run_in_expendable_child(const std::function<int()>& work, int status_if_killed);

}  // namespace ibx::app
