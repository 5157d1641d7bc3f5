#include "infiniband_exporter/analysis/layout/work_list.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

WorkItem recable(const Topology& topology, const Finding& finding, const Rails::Misplaced& entry) {
  const std::vector<Device>& devices = topology.devices;
  const Place at = finding.place.near_end();
  WorkItem item{Action::move, at, finding.place.far_end(), place_of(devices[entry.leaf]), "", finding.serial_number};
  const Port* same = devices[entry.leaf].find_port(at.port.value_or(0));
  if (entry.partner) {
    item.action = Action::swap;
    item.target = place_of(devices[entry.leaf], devices[*entry.partner].ports.front().peer_port);
    item.summary = fmt::format("{} with {}: they should lead to {} and {}", at.brief(), item.target.brief(),
                               devices[*entry.partner].display_name(), devices[entry.adapter].display_name());
    return item;
  }
  if (same != nullptr && !has_link(same->state)) item.target = place_of(devices[entry.leaf], same->number);
  item.summary = fmt::format("{} to {}{}: the cable from {}", at.brief(), item.target.port ? "" : "a free port of ",
                             item.target.brief(), devices[entry.adapter].display_name());
  return item;
}

WorkItem plug_rail(const Topology& topology, const Rails::Lack& lack) {
  const Place adapter{.name = fmt::format("{} {}", topology.devices[lack.adapters.front()].host_name(), lack.rail)};
  if (!lack.leaf)
    return {.action = Action::plug,
            .place = adapter,
            .summary = adapter.name + " to its leaf, and check that the leaf has power"};
  const Device& leaf = topology.devices[*lack.leaf];
  const Place at = lack.port ? place_of(leaf, *lack.port) : place_of(leaf);
  return {.action = Action::plug,
          .place = at,
          .fixed_end = adapter,
          .summary = fmt::format("{} to {}, and check that the host sees that adapter", at.brief(), adapter.name)};
}

void plug_uplinks(const state::World& world, const Uplinks::Shortfall& shortfall, std::vector<WorkItem>& items) {
  const Device& device = world.topology->devices[shortfall.device];
  for (const auto& [port, peer] : shortfall.free_ports) {
    if (world.departures->find_link(device.guid, port) != nullptr) continue;
    const Place at = place_of(device, port);
    const Place above = place_of(world.topology->devices[peer]);
    items.push_back({.action = Action::plug,
                     .place = at,
                     .fixed_end = above,
                     .summary = fmt::format("{} to {}, as at a similar switch", at.brief(), above.brief())});
  }
  if (!shortfall.free_ports.empty()) return;
  items.push_back({.action = Action::plug,
                   .place = place_of(device),
                   .summary = fmt::format("{}: {}", device.display_name(),
                                          counted(shortfall.usual - shortfall.count, "more uplink", "more uplinks"))});
}

}  // namespace

std::vector<WorkItem> layout_work(const state::World& world, const Report& report) {
  std::vector<WorkItem> items;
  if (!report.audit) return items;
  const Topology& topology = *world.topology;
  std::set<Guid> of_lacking_hosts;
  for (const Finding& finding : report.findings) {
    if (is_of(finding, checks::rail_missing)) of_lacking_hosts.insert(finding.also_at.begin(), finding.also_at.end());
    if (is_of(finding, checks::rail_mismatch)) {
      const auto& misplaced = report.audit->rails.misplaced;
      const auto entry =
          std::ranges::find(misplaced, topology.find(finding.place.peer_guid), &Rails::Misplaced::adapter);
      if (entry != misplaced.end()) items.push_back(recable(topology, finding, *entry));
    } else if (is_of(finding, checks::uplinks_missing)) {
      const auto& shortfalls = report.audit->uplinks.shortfalls;
      const auto entry = std::ranges::find(shortfalls, topology.find(finding.place.guid), &Uplinks::Shortfall::device);
      if (entry != shortfalls.end() && !entry->may_be_by_design) plug_uplinks(world, *entry, items);
    }
  }
  for (const Rails::Lack* lack : unreported_lacks(world, report.audit->rails)) {
    if (of_lacking_hosts.contains(topology.devices[lack->adapters.front()].guid))
      items.push_back(plug_rail(topology, *lack));
  }
  return items;
}

}  // namespace ibx::analysis
