#include "infiniband_exporter/base/periodic.h"

namespace ibx {

Periodic::Periodic(Job job)
    : thread_([this, job = std::move(job)](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          const Duration rest = job([&] { return stop.stop_requested(); });
          std::unique_lock lock(mutex_);
          stopped_.wait_for(lock, stop, rest, [] { return false; });
        }
      }) {}

}  // namespace ibx
