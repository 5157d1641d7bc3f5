#pragma once

#include <mutex>

#include "infiniband_exporter/mad/service.h"
#include "infiniband_exporter/model/trace.h"

namespace ibx::sources {

// Reads forwarding tables when asked: one request at a time, behind any scrape's, and at a bounded rate, so that no
// client can load the fabric with SMPs. A request that finds it busy for long fails with `unavailable`. Thread-safe.
class Router {
 public:
  explicit Router(std::shared_ptr<mad::Service> service, Duration longest_run = 10s)
      : service_(std::move(service)), longest_run_(longest_run) {}

  // Completes each trace, of which `from`, `to` and `lid` are set.
  Result<Traces> trace(const Topology& topology, Traces paths);

  // The exit port for each LID, up to the table's top.
  Result<std::vector<std::uint8_t>> read_table(const Topology& topology, DeviceIndex index);

 private:
  Result<> run(mad::Work work, const std::size_t& smps);

  const std::shared_ptr<mad::Service> service_;
  const Duration longest_run_;
  std::mutex mutex_;
  std::condition_variable freed_;
  bool is_busy_ = false;
  unsigned waiting_ = 0;
  Time paid_until_{};
};

}  // namespace ibx::sources
