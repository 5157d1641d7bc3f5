#include "infiniband_exporter/state/own_cables.h"

namespace ibx::state {

HostRecord with_cable_readings(HostRecord host, std::vector<LocalCableReading> readings) {
  using enum RegisterStatus::Outcome;
  for (auto& [place, reading, failure] : readings) {
    // The record is this copy's own, so it may be changed.
    auto* cable =
        const_cast<LocalCableRecord*>(host.find_cable(place));  // NOLINT(cppcoreguidelines-pro-type-const-cast)
    if (cable == nullptr) continue;
    const RegisterStatus::Outcome before = cable->physical.status(reading.set).outcome;
    if (reading.status.outcome == lacking && (before == read || before == silent) && reading.only_ports.empty())
      reading.status.outcome = silent;
    if (reading.only_ports.empty()) cable->failures.at(static_cast<std::size_t>(reading.set)) = std::move(failure);
    const std::uint64_t revision = cable->physical.revision;
    cable->physical.take(std::move(reading));
    host.revision += cable->physical.revision - revision;
  }
  return host;
}

HostRecord with_neighbors(HostRecord host, const Result<host::Neighbors>& heard, Time now) {
  // A switch announces itself twice a minute. One that stays silent on a link that is up is no longer there.
  constexpr Duration kLongestSilence = 10min;
  for (AdapterRecord& adapter : host.adapters) {
    for (LocalPortRecord& record : adapter.ports) {
      const host::Port* port = adapter.device ? find_numbered(adapter.device->ports, record.number) : nullptr;
      for (auto& [name, cable] : record.cables) {
        const host::Wire* wire = port != nullptr ? port->wire_of(name) : nullptr;
        std::optional<host::Neighbor> neighbor = cable.neighbor;
        cable.neighbor_is_current = heard && wire != nullptr && heard->contains(wire->netdev);
        if (cable.neighbor_is_current) neighbor = heard->at(wire->netdev);
        if (cable.neighbor_is_current || !heard || port == nullptr || !port->has_link_on(name))
          cable.neighbor_known_at = now;
        if (now - cable.neighbor_known_at > kLongestSilence) neighbor.reset();
        if (std::exchange(cable.neighbor, neighbor) != neighbor) ++host.revision;
      }
    }
  }
  return host;
}

}  // namespace ibx::state
