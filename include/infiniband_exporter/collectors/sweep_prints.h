#pragma once

#include "infiniband_exporter/metrics/family_cache.h"
#include "infiniband_exporter/model/reading.h"

namespace ibx::collectors {

// The fingerprints of what a sweep has read of one kind of device.
struct SweepPrints {
  metrics::Fingerprint links{};  // The topology, which ports were read, and their states.
  std::array<metrics::Fingerprint, kCounters.size()> counters{};  // The same, and one counter of each port.
};

// Thread-safe.
class SweepPrinter {
 public:
  SweepPrints prints_of(const FabricReading& reading, bool of_switches);

 private:
  std::uint64_t number_of(const std::shared_ptr<const Topology>& topology);

  std::mutex mutex_;
  std::weak_ptr<const Topology> topology_;
  std::uint64_t topologies_ = 0;
};

}  // namespace ibx::collectors
