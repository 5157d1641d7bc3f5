#include "infiniband_exporter/base/periodic.h"

#include "infiniband_exporter/base/log.h"

namespace ibx {

bool survive(std::string_view what, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const std::exception& exception) {
    log::error("background work failed, and will be tried again",
               {{"work", std::string(what)}, {"err", exception.what()}});
    return false;
  }
}

Periodic::Periodic(Job job)
    : thread_([this, job = std::move(job)](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          const Duration rest = job([&] { return stop.stop_requested(); });
          std::unique_lock lock(mutex_);
          stopped_.wait_for(lock, stop, rest, [] { return false; });
        }
      }) {}

}  // namespace ibx
