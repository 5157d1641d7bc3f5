#include "infiniband_exporter/analysis/layout/cabling.h"

#include <algorithm>

#include "infiniband_exporter/model/planes.h"

namespace ibx::analysis {

Cabling::Cabling(const state::World& judged) : world(judged) {
  const state::PlanMatch& match = *world.plan_match;
  const std::vector<Device>& devices = world.topology->devices;
  const auto end_of = [&](PlannedEnd end) {
    return Edge::End{end.device, &devices[end.device], devices[end.device].find_port(end.port)};
  };
  std::vector<PlannedEnd> planned_ports = match.disputed;
  for (const Planned& cable : match.cables) {
    if (std::ranges::any_of(cable.ends, [&](PlannedEnd end) { return is_inside_a_switch(end); })) continue;
    planned_ports.insert(planned_ports.end(), cable.ends.begin(), cable.ends.end());
    if (peer_of(cable.ends[0]) != cable.ends[1] || !is_up(cable.ends[1])) {
      unmet.push_back(&cable);
      continue;
    }
    const Edge link{end_of(cable.ends[0]), end_of(cable.ends[1])};
    auto rate = link.near.port->rate.raw_bytes_per_second();
    // A table has the rate of the whole cable, and a dump that of one plane.
    if (rate && !world.cabling_plan->is_dump && link.near.port->rate == LinkRate{1, Speed::xdr}) *rate *= kPlanes;
    if (rate && *rate < cable.row->raw_bytes_per_second) too_slow.push_back({link, cable.row});
    const double planned = cable.row->usual_rate.raw_bytes_per_second().value_or(cable.row->raw_bytes_per_second);
    if (planned > 0 && rate >= planned) fast_enough.insert(fast_enough.end(), cable.ends.begin(), cable.ends.end());
  }
  std::ranges::sort(fast_enough);
  std::ranges::sort(planned_ports);
  const auto is_planned = [&](const Edge::End& end) {
    return std::ranges::binary_search(planned_ports, PlannedEnd{true, end.index, end.port->number});
  };
  for (const Edge& link : edges_of(*world.topology)) {
    const bool is_covered =
        world.cabling_plan->is_dump || (match.is_named[link.near.index] && match.is_named[link.far.index]);
    if (is_covered && !is_planned(link.near) && !is_planned(link.far) && !world.is_down(link))
      unexpected.push_back(link);
  }
  if (std::ranges::count(match.is_named, true) == 0) unexpected.clear();  // It is another fabric's, which is a doubt.
}

const Identity& Cabling::device_at(PlannedEnd end) const {
  if (end.is_present) return world.topology->devices[end.device];
  return world.plan_match->absent[end.device];
}

Place Cabling::place_at(PlannedEnd end) const {
  return end.port != 0 ? place_of(device_at(end), end.port) : place_of(device_at(end));
}

Place Cabling::place_at(PlannedEnd end, PlannedEnd peer) const {
  Place place = place_of(device_at(end), end.port, &device_at(peer), peer.port);
  if (peer.port == 0) place.peer_port.reset();
  return place;
}

bool Cabling::is_as_fast_as_planned(const state::Link& link) const {
  return std::ranges::binary_search(fast_enough, PlannedEnd{true, link.near().index, link.near().port->number});
}

// A table knows an absent device only by its name.
bool Cabling::is_inside_a_switch(PlannedEnd end) const {
  const Identity& device = device_at(end);
  return device.is_aggregation_node() || is_inner_port(device.panel, end.port) ||
         (!end.is_present && Identity{.description = device.name}.is_aggregation_node());
}

bool Cabling::is_up(PlannedEnd end) const {
  return end.is_present &&
         world.state_of(end.device, *world.topology->devices[end.device].find_port(end.port)) != PortState::down;
}

std::optional<Cabling::PlannedEnd> Cabling::peer_of(PlannedEnd end) const {
  const Port* port = is_up(end) ? world.topology->devices[end.device].find_port(end.port) : nullptr;
  if (port == nullptr || !port->has_peer()) return std::nullopt;
  const PlannedEnd peer{true, port->peer, port->peer_port};
  return world.topology->devices[peer.device].find_port(peer.port) != nullptr && is_up(peer) ? std::optional(peer)
                                                                                             : std::nullopt;
}

}  // namespace ibx::analysis
