#include "infiniband_exporter/analysis/scene.h"

#include <algorithm>

#include "infiniband_exporter/analysis/restless.h"

namespace ibx::analysis {
namespace {

using state::World;

Gate gate_of_fabric(const World& world) {
  if (!world.watch.parts.fabric) return {Gate::State::off, world.why_no_fabric()};
  if (world.fabric_is_current()) return {};
  const std::optional<Error>& error = world.sweep_error ? world.sweep_error : world.discovery.error;
  // A host that never had a fabric, or access to one, is not meant to judge it.
  const bool has_none = !world.topology && error && error->cause == Error::Cause::unavailable;
  return {has_none ? Gate::State::off : Gate::State::blocked, world.why_no_fabric()};
}

Gate gate_of_host(const World& world) {
  if (!world.watch.parts.host) return {Gate::State::off, "the host and roce collectors are off"};
  return world.host->read_at ? Gate{} : Gate{Gate::State::blocked, "this host has not been read yet"};
}

// Two switches must have shown that the way to them works, or the first on the way may simply be dead.
std::size_t count_if_no_switch_answers(const World& world) {
  std::size_t asked = 0;
  std::size_t reached = 0;
  for (DeviceIndex index = 0; index < world.devices.size(); ++index) {
    const auto& record = world.devices[index];
    if (!world.topology->devices[index].is_switch() || !record || !record->asked_at) continue;
    const bool may_be_alone = record->unanswered == Unanswered::own || record->unanswered == Unanswered::unexplained ||
                              record->unanswered == Unanswered::not_examined;
    if (record->contact != Contact::silent || !may_be_alone) return 0;
    ++asked;
    reached += record->unanswered == Unanswered::own ? 1 : 0;
  }
  return reached >= 2 ? asked : 0;
}

}  // namespace

Place Cable::place() const {
  if (member != nullptr) return local->place(*member);
  return local != nullptr ? local->place() : place_of(*sides[0].device, sides[0].port, sides[1].device, sides[1].port);
}

Place::Key Cable::key() const {
  return local != nullptr ? place().key() : Place::Key{sides[0].device->guid, sides[0].port};
}

Scene::Scene(const World& judged, const state::History& past, const Options& thresholds,
             std::span<const Finding> standing, std::shared_ptr<const Audit> earlier_audit)
    : world(judged),
      history(past),
      options(thresholds),
      fabric(gate_of_fabric(world)),
      host(gate_of_host(world)),
      audit(audit_of(world, std::move(earlier_audit))) {
  if (fabric.is_open()) {
    restless_links = analysis::restless_links(world, history, standing);
    find_lost_switches();
    find_dead();
    add_fabric_cables();
    if (world.plan_match) cabling.emplace(world);
  }
  for (const state::AdapterRecord& adapter : world.host->adapters) {
    if (!adapter.device) continue;
    for (const host::Port& port : adapter.device->ports)
      local_ports.push_back({*adapter.device, port, *adapter.find_port(port.number)});
  }
  own_cables = state::local_cables(world);
  std::erase_if(own_cables,
                [](const state::LocalCable& cable) { return cable.port == nullptr || !cable.port_record->is_vital; });
  add_local_cables();
}

bool Scene::is_silent(DeviceIndex index) const {
  const auto& record = world.devices[index];
  return record && (record->contact == Contact::silent || record->withholds_counters);
}

void Scene::find_lost_switches() {
  for (const LostLink& lost : world.departures->links) {
    if (lost.peer.is_switch() && topology().find(lost.guid) && !topology().find(lost.peer.guid))
      lost_switches[lost.peer.guid].push_back(&lost);
  }
}

// What can be reached without passing a silent device.
std::vector<bool> Scene::find_reachable() const {
  const std::vector<Device>& devices = topology().devices;
  std::vector<bool> reachable(devices.size(), !topology().local_device);
  if (!topology().local_device) return reachable;
  std::vector<DeviceIndex> queue{*topology().local_device};
  // A switch that ignores us may still forward, so whatever has answered is a starting point too.
  for (DeviceIndex index = 0; index < devices.size(); ++index) {
    if (world.devices[index] && world.devices[index]->contact == Contact::answered) queue.push_back(index);
  }
  for (const DeviceIndex index : queue) reachable[index] = true;
  for (std::size_t next = 0; next < queue.size(); ++next) {
    if (next > 0 && is_silent(queue[next])) continue;
    for (const Port& port : devices[queue[next]].ports) {
      if (!port.has_peer() || reachable[port.peer]) continue;
      reachable[port.peer] = true;
      queue.push_back(port.peer);
    }
  }
  return reachable;
}

void Scene::find_dead() {
  dead_.assign(world.devices.size(), false);
  std::vector<DeviceIndex> silent;
  bool routes_may_be_broken = !lost_switches.empty();
  for (DeviceIndex index = 0; index < world.devices.size(); ++index) {
    if (!is_silent(index)) continue;
    silent.push_back(index);
    const Unanswered why = world.devices[index]->unanswered;
    routes_may_be_broken |=
        why == Unanswered::unrouted || (why == Unanswered::own && topology().devices[index].is_switch());
  }
  // Without a master nothing routes around a broken cable, so silence at a LID says little about the device.
  if (silent.empty() || (world.managers.complete && world.managers.masters().empty())) return;
  switches_without_counters = count_if_no_switch_answers(world);
  if (switches_without_counters > 0) return;
  const std::vector<bool> reachable = find_reachable();
  for (const DeviceIndex index : silent) {
    const state::DeviceRecord& record = *world.devices[index];
    dead_[index] = record.withholds_counters || record.unanswered == Unanswered::own ||
                   (record.unanswered == Unanswered::unexplained && !routes_may_be_broken && reachable[index]);
  }
}

void Scene::add_side(Cable& cable, std::size_t side, DeviceIndex index, std::uint8_t port) const {
  const Device& device = topology().devices[index];
  const state::PortRecord* record = world.find_port(index, port);
  // What a run with more collectors has counted holds for its window.
  if (record != nullptr && !world.follows(device) && world.time - record->trend.read_at > world.watch.window)
    record = nullptr;
  cable.sides[side] = {record != nullptr && record->has_counters() ? record : nullptr, &device, port};
  cable.lacks_counters |= world.follows(device) && cable.sides[side].record == nullptr;
  cable.has_silent_end |= is_silent(index);
}

Cable Scene::cable_of(const Link& link) const {
  Cable cable{.is_down = world.is_down(link)};
  add_side(cable, 0, link.near.index, link.near.port->number);
  add_side(cable, 1, link.far.index, link.far.port->number);
  return cable;
}

void Scene::add_fabric_cables() {
  cables.reserve(restless_links.size());
  for (const Link& link : restless_links) cables.push_back(cable_of(link));
  // A link that flaps is often down when a discovery passes.
  for (const LostLink& lost : world.departures->links) {
    const auto index = topology().find(lost.guid);
    if (!index || world.departures->is_filed_at_peer(lost, topology())) continue;
    Cable& cable = lost_cables.emplace_back(Cable{.is_down = true});
    add_side(cable, 0, *index, lost.port);
    cable.sides[1] = {nullptr, &lost.peer, lost.peer_port};
    if (!is_filed_at(topology().devices[*index], lost.port, lost.peer, lost.peer_port))
      std::swap(cable.sides[0], cable.sides[1]);
  }
  cables.insert(cables.end(), lost_cables.begin(), lost_cables.end());
}

void Scene::add_local_cables() {
  const auto side = [](const state::PortRecord& record) {
    return Cable::Side{record.has_counters() ? &record : nullptr};
  };
  for (const LocalEnd& end : local_ports) {
    if (!end.record.is_vital) continue;
    const auto on_fabric = fabric.is_open() ? topology().find(end.port.guid.value_or(0)) : std::nullopt;
    if (on_fabric && world.follows(topology().devices[*on_fabric])) {
      local_ports_in_sweep.push_back(end.place().key());
      continue;
    }
    Cable own{.sides = {side(end.record.link)}, .local = &end, .is_down = end.port.state == host::Port::kDown};
    for (const auto& [netdev, wire] : end.record.wires) {
      if (end.port.bond) {
        cables.push_back({{side(wire)}, &end, &netdev, own.is_down || end.port.has_down_member(netdev)});
      } else {
        own.sides[1] = side(wire);
      }
    }
    cables.push_back(own);
  }
}

}  // namespace ibx::analysis
