#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "infiniband_exporter/base/time.h"

namespace ibx {

// Waits for `is_ready`, up to the deadline or a cancellation, and returns its last answer.
template <class Predicate>
bool wait_until(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, Time deadline,
                const Cancelled& cancelled, Predicate is_ready) {
  while (cancelled && Steady::now() < deadline) {
    if (changed.wait_until(lock, std::min(deadline, Steady::now() + 50ms), is_ready)) return true;
    if (cancelled()) return false;
  }
  return changed.wait_until(lock, deadline, is_ready);
}

// Runs background work, whose exception must not end the process. Returns false, and logs it, if there was one.
bool survive(std::string_view what, const std::function<void()>& work);

// Gives a source its cadence: runs a job on a thread of its own, at once and then whenever it asks to. Destroying it
// cancels the job and waits for it.
class Periodic {
 public:
  // Returns how long to rest before the next run.
  using Job = std::function<Duration(const Cancelled&)>;

  explicit Periodic(Job job);

 private:
  std::mutex mutex_;
  std::condition_variable_any stopped_;
  std::jthread thread_;
};

}  // namespace ibx
