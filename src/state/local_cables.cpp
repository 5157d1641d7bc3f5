#include "infiniband_exporter/state/local_cables.h"

namespace ibx::state {

std::vector<LocalCable> local_cables(const World& world) {
  std::vector<LocalCable> cables;
  for (const AdapterRecord& adapter : world.host->adapters) {
    for (const LocalPortRecord& record : adapter.ports) {
      const host::Port* port = adapter.device ? find_numbered(adapter.device->ports, record.number) : nullptr;
      for (const auto& [name, cable] : record.cables) {
        const Place place =
            port != nullptr
                ? place_of(*adapter.device, *port, name)
                : Place{.port = record.number, .device = adapter.name, .netdev = name, .is_member = !name.empty()};
        cables.push_back({world.with_neighbor(place), name, port != nullptr ? adapter.device.get() : nullptr, port,
                          &record, &cable});
      }
    }
  }
  return cables;
}

bool is_surveyed(const World& world, const LocalCable& cable, Survey survey) {
  if (survey == Survey::hardware || !world.watch.surveys.interval(survey) || cable.port == nullptr) return false;
  return cable.port->is_ethernet() ? cable.port->wire_of(cable.name) != nullptr
                                   : !world.watch.parts.fabric && cable.port->link_layer == "InfiniBand";
}

HostRecord with_cable_readings(HostRecord host, std::vector<LocalCableReading> readings) {
  using enum SurveyStatus::Outcome;
  for (auto& [place, reading, failure] : readings) {
    // The record is this copy's own, so it may be changed.
    auto* cable =
        const_cast<LocalCableRecord*>(host.find_cable(place));  // NOLINT(cppcoreguidelines-pro-type-const-cast)
    if (cable == nullptr) continue;
    const SurveyStatus::Outcome before = cable->physical.status(reading.survey).outcome;
    if (reading.status.outcome == lacking && (before == read || before == silent) && reading.only_ports.empty())
      reading.status.outcome = silent;
    if (reading.only_ports.empty()) cable->failures.at(static_cast<std::size_t>(reading.survey)) = std::move(failure);
    const std::uint64_t revision = cable->physical.revision;
    cable->physical.take(std::move(reading));
    host.revision += cable->physical.revision - revision;
  }
  return host;
}

HostRecord with_neighbors(HostRecord host, const Result<host::Neighbors>& heard, Time now) {
  // A switch announces itself twice a minute. One that stays silent on a link that is up is no longer there.
  constexpr Duration kLongestSilence = 10min;
  host.neighbors_error = heard ? std::nullopt : std::optional(heard.error());
  host.neighbors_read_at = now;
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
