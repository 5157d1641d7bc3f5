#include "infiniband_exporter/collectors/sweep_prints.h"

namespace ibx::collectors {

// A topology never changes, so it is known by its object.
std::uint64_t SweepPrinter::number_of(const std::shared_ptr<const Topology>& topology) {
  const std::scoped_lock lock(mutex_);
  if (topology_.lock() != topology) ++topologies_;
  topology_ = topology;
  return topologies_;
}

SweepPrints SweepPrinter::prints_of(const FabricReading& reading, bool of_switches) {
  SweepPrints prints;
  prints.links.add(number_of(reading.topology));
  for (DeviceIndex index = 0; index < reading.devices.size(); ++index) {
    if (!reading.devices[index] || reading.topology->devices[index].is_switch() != of_switches) continue;
    for (const PortReading& port : reading.devices[index]->ports) {
      const std::uint64_t state = port.state ? 1 + static_cast<unsigned>(*port.state) : 0;
      prints.links.add(std::uint64_t{index} << 16U | std::uint64_t{port.number} << 8U | state);
      prints.links.add(port.present);
      for (CounterSet rest = port.present; rest != 0; rest &= rest - 1)
        prints.counters[std::countr_zero(rest)].add(port.values[std::countr_zero(rest)]);
    }
  }
  for (metrics::Fingerprint& counter : prints.counters) counter.add(prints.links);
  return prints;
}

}  // namespace ibx::collectors
