#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"

// Cabling that differs from that of similar hosts and switches.
namespace ibx::analysis {
namespace {

// The devices of which a plan has a cable: adapters, and switches that it joins to other switches.
std::set<DeviceIndex> planned_devices(const state::World& world) {
  std::set<DeviceIndex> planned;
  if (!world.plan_match) return planned;
  for (const state::PlanMatch::Cable& cable : world.plan_match->cables) {
    const auto is_switch = [&](const auto& end) {
      return end.is_present && world.topology->devices[end.device].is_switch();
    };
    for (const auto& end : cable.ends) {
      if (end.is_present && (!is_switch(end) || std::ranges::all_of(cable.ends, is_switch))) planned.insert(end.device);
    }
  }
  return planned;
}

Place cable_of_adapter(const CheckContext& context, DeviceIndex index) {
  const Device& adapter = context.topology().devices[index];
  const Port& port = adapter.ports.front();
  return place_of_cable(adapter, port.number, context.topology().devices[port.peer], port.peer_port);
}

// For a standing finding about this adapter. While devices are away, similar adapters may only be switched off.
void end_at_adapter(const CheckContext& context, CheckResult& result, const Place::Key& key, Guid adapter,
                    bool is_still_wrong) {
  const auto index = context.topology().find(adapter);
  if (!index) return;
  if (is_still_wrong || context.audit->rails.is_judged[*index]) {
    result.end(key, is_still_wrong ? EndReason::superseded : EndReason::repaired);
  } else if (context.world.departures->devices.empty() && !context.world.memory_trouble) {
    result.end(key, EndReason::retired);
  }
}

void note_if_judged(const CheckContext& context, CheckResult& result) {
  if (std::ranges::count(context.audit->rails.is_judged, true) > 0) result.judged();
}

// One finding for hosts that lack the same. It is filed at one of their adapters, and stays at that one.
void add_lacking_hosts(const CheckContext& context, CheckResult& result, const std::vector<const Rails::Lack*>& lacks,
                       std::set<Guid>& taken) {
  const std::vector<Device>& devices = context.topology().devices;
  std::vector<std::string> hosts;
  std::vector<Guid> adapters;
  for (const Rails::Lack* lack : lacks) {
    hosts.emplace_back(devices[lack->adapters.front()].host_name());
    for (const DeviceIndex index : lack->adapters) adapters.push_back(devices[index].guid);
  }
  const Guid anchor = *std::ranges::max_element(
      adapters, {}, [&](Guid guid) { return std::pair(!taken.contains(guid), result.standing_at({guid}) != nullptr); });
  taken.insert(anchor);
  const Rails::Lack& first = *lacks.front();
  const std::string subject =
      hosts.size() == 1 ? "has" : fmt::format("{} hosts ({}) have", hosts.size(), formats::fold_hostlist(hosts));
  const std::string what = first.leaf
                               ? fmt::format("no adapter at {}, where similar hosts have their {}",
                                             devices[*first.leaf].display_name(), first.rail)
                               : fmt::format("no {}, as similar hosts have; its leaf is not on the fabric", first.rail);
  const Place host{.guid = anchor, .name = std::string(devices[*context.topology().find(anchor)].host_name())};
  result.fault(host, subject + " " + what).also_at = std::move(adapters);
}

// Links that link_down or a lost switch accounts for, and those whose peer is not known.
unsigned reported_uplinks(const CheckContext& context, const Device& device) {
  return std::ranges::count_if(device.ports, [&](const Port& port) {
    if (port.has_peer()) return false;
    const LostLink* lost = context.world.departures->find_link(device.guid, port.number);
    return lost != nullptr ? lost->peer.is_switch() : has_link(port.state);
  });
}

}  // namespace

std::string describe_similar_hosts(const Topology& topology, const Rails::Misplaced& misplaced) {
  return fmt::format("{} similar hosts have their {} at {}", misplaced.similar,
                     rail_of(topology.devices[misplaced.adapter]), topology.devices[misplaced.leaf].display_name());
}

std::vector<const Rails::Lack*> unreported_lacks(const state::World& world, const Rails& rails) {
  std::vector<const Rails::Lack*> unreported;
  if (rails.lacks.empty()) return unreported;
  const std::vector<Device>& devices = world.topology->devices;
  const std::set<DeviceIndex> planned = planned_devices(world);
  std::set<std::pair<Guid, std::string_view>> lost;  // By leaf, or 0 for any, and host.
  for (const LostLink& link : world.departures->links) {
    if (link.peer.is_host()) lost.emplace(link.guid, link.peer.host_name());
  }
  for (const VanishedDevice& device : world.departures->devices) lost.emplace(0, device.identity.host_name());
  for (const Rails::Lack& lack : rails.lacks) {
    const Guid leaf = lack.leaf ? devices[*lack.leaf].guid : 0;
    const bool is_reported =
        lost.contains({leaf, devices[lack.adapters.front()].host_name()}) || (leaf != 0 && lost.contains({leaf, ""}));
    if (!is_reported && std::ranges::none_of(lack.adapters, [&](DeviceIndex index) { return planned.contains(index); }))
      unreported.push_back(&lack);
  }
  return unreported;
}

void checks::rail_mismatch(const CheckContext& context, CheckResult& result) {
  note_if_judged(context, result);
  const std::vector<Device>& devices = context.topology().devices;
  const Rails& rails = context.audit->rails;
  const std::set<DeviceIndex> planned =
      rails.misplaced.empty() ? std::set<DeviceIndex>() : planned_devices(context.world);
  std::set<Guid> wrong;
  for (const Rails::Misplaced& misplaced : rails.misplaced) {
    const auto& [adapter, leaf, similar, partner] = misplaced;
    wrong.insert(devices[adapter].guid);
    const Place cable = cable_of_adapter(context, adapter);
    if (planned.contains(adapter) ||
        (partner && !planned.contains(*partner) && cable_of_adapter(context, *partner).key() < cable.key()))
      continue;
    std::string evidence = describe_similar_hosts(context.topology(), misplaced);
    if (partner) evidence += "; it is crossed with " + cable_of_adapter(context, *partner).describe();
    CheckResult::Fault& fault = result.fault(cable, std::move(evidence));
    if (partner) fault.also_at = {devices[*partner].guid};
  }
  for (const auto& [key, finding] : result.standing) {
    // A cable that has not moved is still wrong, even if its host can no longer be compared.
    const Port* port = context.topology().find_port(key.guid, key.port.value_or(0));
    const Guid adapter = finding->place.peer_guid;
    const bool has_not_moved = port != nullptr && port->has_peer() && devices[port->peer].guid == adapter;
    if (!has_not_moved || rails.is_judged[port->peer])
      end_at_adapter(context, result, key, adapter, wrong.contains(adapter));
  }
}

void checks::rail_missing(const CheckContext& context, CheckResult& result) {
  note_if_judged(context, result);
  const std::vector<Device>& devices = context.topology().devices;
  // Silenced hosts are told apart, so that a silence for one does not hide the others.
  std::map<std::tuple<std::optional<DeviceIndex>, std::string_view, bool>, std::vector<const Rails::Lack*>> by_cause;
  for (const Rails::Lack* lack : unreported_lacks(context.world, context.audit->rails)) {
    const Finding alone{std::string(check_of(rail_missing).name), {}, place_of(devices[lack->adapters.front()])};
    const bool is_silenced = context.world.silence_of(alone) != nullptr;
    by_cause[{lack->leaf, lack->rail, is_silenced}].push_back(lack);
  }
  std::set<Guid> taken;
  for (const auto& [cause, lacks] : by_cause) add_lacking_hosts(context, result, lacks, taken);
  for (const auto& [key, finding] : result.standing) {
    const auto index = context.topology().find(key.guid);
    const bool still_lacks = std::ranges::any_of(context.audit->rails.lacks, [&](const Rails::Lack& lack) {
      return std::ranges::count(lack.adapters, index) > 0;
    });
    // A dead leaf takes its rail from all hosts, so that none differs any more.
    if (still_lacks || context.lost_switches.empty()) end_at_adapter(context, result, key, key.guid, still_lacks);
  }
}

void checks::uplinks_missing(const CheckContext& context, CheckResult& result) {
  const std::vector<Device>& devices = context.topology().devices;
  const Uplinks& uplinks = context.audit->uplinks;
  if (!uplinks.kinds.empty()) result.judged();
  const std::set<DeviceIndex> planned =
      uplinks.shortfalls.empty() ? std::set<DeviceIndex>() : planned_devices(context.world);
  for (const Uplinks::Shortfall& shortfall : uplinks.shortfalls) {
    const Device& device = devices[shortfall.device];
    const unsigned reported = reported_uplinks(context, device);
    result.end({device.guid}, EndReason::superseded);
    if (planned.contains(shortfall.device) || shortfall.count + reported >= shortfall.usual) continue;
    const bool is_grave =
        4 * (shortfall.usual - shortfall.count - reported) >= shortfall.usual && !shortfall.may_be_by_design;
    result.fault(
        place_of(device),
        fmt::format("has {}{}, and {} similar switches have {}", counted(shortfall.links, "uplink", "uplinks"),
                    shortfall.count > shortfall.links ? fmt::format(" with the bandwidth of {}", shortfall.count) : "",
                    shortfall.similar, shortfall.usual),
        is_grave ? Severity::warning : Severity::info);
  }
  if (result.standing.empty()) return;
  for (const std::vector<DeviceIndex>& kind : uplinks.kinds) {
    // If most similar switches have just lost an uplink, having as many as they do is no repair.
    const std::size_t hit =
        std::ranges::count_if(kind, [&](DeviceIndex index) { return reported_uplinks(context, devices[index]) > 0; });
    for (const DeviceIndex index : 2 * hit < kind.size() ? kind : std::vector<DeviceIndex>())
      result.examined({devices[index].guid});
  }
  if (!context.world.departures->links.empty() || context.world.memory_trouble) return;
  for (const auto& [key, finding] : result.standing) result.end(key, EndReason::retired);
}

}  // namespace ibx::analysis
