#pragma once

namespace ibx::app {

// Fits the process to how it was started and to a site's limits. Call it first, before any thread.
void prepare_process();

}  // namespace ibx::app
