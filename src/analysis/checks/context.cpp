#include "infiniband_exporter/analysis/checks/context.h"

#include <algorithm>

#include "infiniband_exporter/analysis/checks/changed_links.h"

namespace ibx::analysis {
namespace {

using state::World;

Readiness readiness_of_fabric(const World& world) {
  if (world.watch.parts.fabric && world.fabric_is_current()) return {};
  return {world.has_no_fabric() ? Readiness::State::off : Readiness::State::blocked, world.why_no_fabric()};
}

Readiness readiness_of_host(const World& world) {
  if (!world.watch.parts.host) return {Readiness::State::off, "the host and roce collectors are off"};
  return world.host->read_at ? Readiness{} : Readiness{Readiness::State::blocked, "this host has not been read yet"};
}

std::vector<Edge> visited_edges(const Topology& topology, const Pass& pass) {
  std::vector<Edge> edges;
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    if (!pass.visits(index)) continue;
    for (const Port& port : topology.devices[index].ports) {
      const auto edge = edge_at(topology, index, port);
      if (edge && (edge->near.port == &port || !pass.visits(edge->near.index))) edges.push_back(*edge);
    }
  }
  return edges;
}

// An adapter passes nothing but SMPs until the subnet manager has made it active, as after each boot.
bool awaits_manager(const World& world, DeviceIndex index) {
  const Device& device = world.topology->devices[index];
  return !device.is_switch() && std::ranges::any_of(device.ports, [&](const Port& port) {
    const Port* facing = port.has_peer() ? world.topology->devices[port.peer].find_port(port.peer_port) : nullptr;
    return facing != nullptr && world.state_of(port.peer, *facing) == PortState::initializing;
  });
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

CheckContext::CheckContext(const World& judged, const state::History& past, const Options& thresholds,
                           std::span<const Finding> standing, std::shared_ptr<const Audit> earlier_audit,
                           const Pass* earlier_pass)
    : world(judged),
      history(past),
      options(thresholds),
      fabric(readiness_of_fabric(world)),
      host(readiness_of_host(world)),
      audit(audit_of(world, std::move(earlier_audit))),

      table(world, fabric.is_ready()) {
  add_links(standing, earlier_pass);
  if (fabric.is_ready()) {
    xdr.emplace(world);
    find_lost_switches();
    find_dead();
    if (world.plan_match) cabling.emplace(world);
  }
  for (const state::AdapterRecord& adapter : world.host->adapters) {
    if (!adapter.device) continue;
    for (const host::Port& port : adapter.device->ports)
      local_ports.push_back({*adapter.device, port, *adapter.find_port(port.number)});
  }
}

bool CheckContext::is_silent(DeviceIndex index) const {
  const auto& record = world.devices[index];
  return record && record->is_silent();
}

void CheckContext::find_lost_switches() {
  for (const LostLink& lost : world.departures->links) {
    if (lost.peer.is_switch() && topology().find(lost.guid) && !topology().find(lost.peer.guid))
      lost_switches[lost.peer.guid].push_back(&lost);
  }
}

// What can be reached without passing a silent device.
std::vector<bool> CheckContext::find_reachable() const {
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

void CheckContext::find_dead() {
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
    if (awaits_manager(world, index)) continue;
    const state::DeviceRecord& record = *world.devices[index];
    dead_[index] = record.withholds_counters || record.unanswered == Unanswered::own ||
                   (record.unanswered == Unanswered::unexplained && !routes_may_be_broken && reachable[index]);
  }
}

void CheckContext::add_links(std::span<const Finding> standing, const Pass* earlier_pass) {
  // A link that flaps is often lost when a discovery passes.
  std::vector<state::Link> others = table.lost();
  for (const state::Link& link : table.own()) {
    const state::OwnPort& own = link.own();
    if (link.is_on_fabric()) {
      own_ports_on_fabric.push_back(own.place().key());
    } else if (own.port != nullptr && own.record->is_needed) {
      others.push_back(link);
    }
  }
  const auto add_rows = [&](const std::vector<Edge>& edges, std::vector<state::Link>& rows) {
    rows.reserve(edges.size() + others.size());
    for (const Edge& edge : edges) rows.push_back(table.row_of(edge));
  };
  if (fabric.is_ready()) add_rows(changed_edges(world, history, standing), changed_links);
  pass = std::make_shared<Pass>(world, fabric.is_ready() ? &topology() : nullptr, changed_links, earlier_pass);
  if (fabric.is_ready()) add_rows(visited_edges(topology(), *pass), visited_links);
  visited_links.insert(visited_links.end(), others.begin(), others.end());
  changed_links.insert(changed_links.end(), others.begin(), others.end());
}

const std::vector<state::Link>& CheckContext::all_links() const {
  if (pass->is_whole()) return visited_links;
  if (all_links_.empty()) {
    table.for_each_in_topology([&](const state::Link& link) { all_links_.push_back(link); });
    std::ranges::copy_if(visited_links, std::back_inserter(all_links_),
                         [](const state::Link& link) { return !link.is_in_topology(); });
  }
  return all_links_;
}

}  // namespace ibx::analysis
