#include "infiniband_exporter/collectors/error_totals.h"

#include <bit>

namespace ibx::collectors {

std::vector<std::pair<CounterId, std::uint64_t>> ErrorTotals::add(Guid guid, const DeviceReading& reading) {
  const std::scoped_lock lock(mutex_);
  Switch& kept = switches_[guid];
  const bool is_new = reading.time > kept.read_at;  // Scrapes that overlap may come in any order.
  kept.read_at = std::max(kept.read_at, reading.time);
  const bool is_first = kept.ports.none();
  CounterSet present = 0;
  for (const PortReading& port : reading.ports) {
    present |= port.present & kErrorCounters;
    // What a port that comes late has counted is old, and would look like a burst.
    const bool counts = is_first || kept.ports[port.number];
    if (is_new && (port.present & kErrorCounters) != 0) kept.ports.set(port.number);
    for (CounterSet rest = is_new ? port.present & kErrorCounters : 0; rest != 0; rest &= rest - 1) {
      const auto id = static_cast<CounterId>(std::countr_zero(rest));
      const std::uint64_t value = port.values[id];
      if (value == 0) {
        kept.latest.erase({port.number, id});
        continue;
      }
      const std::uint64_t before = std::exchange(kept.latest[{port.number, id}], value);
      if (counts) kept.totals[id] += value >= before ? value - before : value;
    }
  }
  std::vector<std::pair<CounterId, std::uint64_t>> totals;
  for (; present != 0; present &= present - 1) {
    const auto id = static_cast<CounterId>(std::countr_zero(present));
    const auto total = kept.totals.find(id);
    totals.emplace_back(id, total != kept.totals.end() ? total->second : 0);
  }
  return totals;
}

}  // namespace ibx::collectors
