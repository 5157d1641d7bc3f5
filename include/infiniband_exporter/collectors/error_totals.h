#pragma once

#include <bitset>
#include <map>
#include <mutex>
#include <unordered_map>

#include "infiniband_exporter/model/reading.h"

namespace ibx::collectors {

inline constexpr CounterSet kErrorCounters = counters_of(Group::base) & ~kTrafficCounters & ~bit(kTransmitWait);

// Each switch's errors, over all its ports. A plain sum would fall when a port goes down or is cleared, and Prometheus
// would take all that remains for new errors. So this adds up each port's rises. Thread-safe.
class ErrorTotals {
 public:
  // Takes in a device's reading, and returns the totals of the counters that it has.
  std::vector<std::pair<CounterId, std::uint64_t>> add(Guid guid, const DeviceReading& reading);

 private:
  struct Switch {
    Time read_at{};
    std::bitset<256> ports{};  // Those that were read before.
    // Neither holds zeros.
    std::map<std::pair<std::uint8_t, CounterId>, std::uint64_t> latest{};
    std::map<CounterId, std::uint64_t> totals{};
  };

  std::mutex mutex_;
  std::unordered_map<Guid, Switch> switches_;
};

}  // namespace ibx::collectors
