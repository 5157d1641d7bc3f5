#include "infiniband_exporter/analysis/checks/endings.h"

#include <algorithm>

#include "infiniband_exporter/analysis/checks/table.h"

namespace ibx::analysis {
namespace {

using state::World;

bool lists(const Departures& departures, const Place& place) {
  if (!place.port) return departures.find_device(place.guid) != nullptr;
  const LostLink* from_peer = departures.find_link(place.peer_guid, place.peer_port.value_or(0));
  return departures.find_link(place.guid, *place.port) != nullptr ||
         (from_peer != nullptr && from_peer->peer.guid == place.guid && from_peer->peer_port == place.port);
}

bool is_on_fabric(const Topology& topology, const Place& place) {
  if (!place.port) return place.guid == 0 || topology.find(place.guid).has_value();
  const Port* port = topology.find_port(place.guid, *place.port);
  return port != nullptr && (port->has_peer() || port->state != PortState::down);
}

std::optional<EndReason> end_on_fabric(const Finding& finding, const World& world) {
  const Place& place = finding.place;
  if (is_on_fabric(*world.topology, place) || lists(*world.departures, place)) return std::nullopt;
  if (lists(world.transitions.expired, place)) return EndReason::expired;
  // Nothing can be said of the ports of a device that has vanished, nor of a place that a damaged memory has lost.
  if (world.departures->find_device(place.guid) != nullptr || world.memory_trouble) return std::nullopt;
  return world.transitions.expired.find_device(place.guid) != nullptr ? EndReason::expired : EndReason::retired;
}

std::optional<EndReason> end_on_host(const Place& place, const World& world) {
  if (place.is_whole_host || world.host->is_unread(place.device)) return std::nullopt;
  if (std::ranges::count(world.transitions.expired_adapters, place.device) > 0) return EndReason::expired;
  const state::AdapterRecord* adapter = world.host->find_adapter(place.device);
  if (adapter == nullptr) return world.memory_trouble ? std::nullopt : std::optional(EndReason::retired);
  if (adapter->is_missing) return std::nullopt;
  if (!adapter->device) return EndReason::disabled;  // The flags leave it out.
  if (adapter->device->ports.empty()) return std::nullopt;
  if (!place.port) return adapter->is_needed() ? std::nullopt : std::optional(EndReason::retired);

  const host::Port* port = find_numbered(adapter->device->ports, *place.port);
  if (port == nullptr) return EndReason::retired;
  if (!port->state) return std::nullopt;
  const auto is_the_member = [&](const host::BondMember& member) { return member.netdev == place.netdev; };
  if (place.is_member && (!port->bond || std::ranges::none_of(port->bond->members, is_the_member)))
    return EndReason::retired;
  const LocalEnd end{*adapter->device, *port, *adapter->find_port(port->number)};
  if (end.record.is_needed || end.carries_rdma_on_ethernet()) return std::nullopt;
  // A data port becomes a spare only by being down for --fabric.forget-after.
  return end.record.role == host::Role::spare ? EndReason::expired : EndReason::retired;
}

}  // namespace

bool has_new_cable(const Finding& finding, const World& world) {
  const std::string serial_number = world.serial_number_at(finding.place);
  return !finding.serial_number.empty() && !serial_number.empty() && serial_number != finding.serial_number;
}

bool was_replaced(const Finding& finding, const CheckContext& context) {
  const Place& place = finding.place;
  const state::Transitions& transitions = context.world.transitions;
  if (place.is_local()) return std::ranges::count(transitions.replaced_adapters, place.device) > 0;
  // What the remaining end has seen may well be the cable's fault, and the cable is still the same.
  return std::ranges::any_of(transitions.replacements, [&](const Replacement& replacement) {
    const Guid gone = replacement.old_device.guid;
    return place.guid == gone || (place.peer_guid == gone && finding.reporting_end != place.guid);
  });
}

std::optional<EndReason> end_by_place(const Finding& finding, const CheckContext& context) {
  if (has_new_cable(finding, context.world) && !check_of(finding).outlasts_cable) return EndReason::replaced;
  return finding.place.is_local() ? end_on_host(finding.place, context.world) : end_on_fabric(finding, context.world);
}

}  // namespace ibx::analysis
