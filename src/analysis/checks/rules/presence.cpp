#include "infiniband_exporter/analysis/checks/planes.h"
#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/formats/hostlist.h"

// What does not answer, and which links are down. A dead switch is one finding: nothing is said of its links, nor
// of what can only be reached through it.
namespace ibx::analysis::checks {
namespace {

using state::Link;
using state::LinkEnd;

bool is_dead_switch(const CheckContext& context, const LinkEnd& end) {
  return end.is_switch() && context.is_dead(end.index);
}

// A device that this process does not ask for counters has shown itself by answering the discovery.
bool has_answered(const CheckContext& context, DeviceIndex index) {
  const auto& record = context.world.devices[index];
  return !context.world.asks(context.topology().devices[index]) ||
         (record && record->contact == Contact::answered && !record->withholds_counters);
}

bool leads_inside(const CheckContext& context, const Device& device, const Port& port) {
  return is_inner_port(device.panel, port.number) || (device.chassis != 0 && port.number > kCablesOfAChassis) ||
         std::ranges::any_of(context.topology().silent_peers, [&](const SilentPeer& silent) {
           return silent.guid == device.guid && silent.port == port.number && silent.peer.is_aggregation_node();
         });
}

// Calls `visit` for each of our ports without a peer, unless a lost or dead switch accounts for it.
template <class Visit>
void for_each_loose_end(const CheckContext& context, Visit visit) {
  const Departures& departures = *context.world.departures;
  for (DeviceIndex index = 0; index < context.topology().devices.size(); ++index) {
    const Device& device = context.topology().devices[index];
    if (!context.owns(device) || context.is_dead(index)) continue;
    for (const Port& port : device.ports) {
      if (port.has_peer() || (port.peer_is_silent && leads_inside(context, device, port))) continue;
      const LostLink* lost = departures.find_link(device.guid, port.number);
      if (lost != nullptr &&
          (context.lost_switches.contains(lost->peer.guid) || departures.is_filed_at_peer(*lost, context.topology())))
        continue;
      if (lost == nullptr && !port.peer_is_silent) continue;
      visit(context.world.place_at(index, port), port, context.world.state_of(index, port), lost);
    }
  }
}

// Nothing beyond this host's port has answered.
std::string_view m_key_hint(const CheckContext& context) {
  return context.topology().devices.size() == 1 && context.topology().silent_peer_count() > 0
             ? "; it may want an M_Key, which --fabric.m-key-file gives"
             : "";
}

void name_hosts_behind(const CheckContext& context, Guid dead_switch, CheckResult::Fault& fault) {
  std::vector<std::string> hosts;
  for (const LostLink& link :
       std::ranges::equal_range(context.world.departures->links, dead_switch, {}, &LostLink::guid)) {
    if (!link.peer.is_host() || context.topology().find(link.peer.guid)) continue;
    fault.cut_off.emplace_back(link.peer.guid, link.peer.name);
    if (!link.peer.host_name().empty()) hosts.emplace_back(link.peer.host_name());
  }
  if (!hosts.empty()) fault.evidence += "; behind it are " + formats::fold_hostlist(hosts);
}

// By host: its links that are up.
using LiveLinks = std::multimap<std::string_view, const Link*>;

LiveLinks find_live_links(const CheckContext& context) {
  LiveLinks live;
  for (const Link& link : context.all_links()) {
    if (!link.is_on_fabric() || !link.is_up() || link.near().is_silent || link.far().device->has_namesake) continue;
    if (const std::string_view host = link.far().device->host_name(); !host.empty()) live.emplace(host, &link);
  }
  return live;
}

// Another link of that host was up in the reading that found this one down, or in a later one. It has not gone down
// itself, as it would in a reboot. Once that is known, it holds for as long as any link of the host is up.
bool is_host_alive(const CheckContext& context, const LiveLinks& live, const Identity& adapter, Time found_down,
                   bool was_alive) {
  constexpr Duration kOneReading = 2s;
  const Time since = found_down - kOneReading;
  const auto [first, last] = live.equal_range(adapter.host_name());
  return std::any_of(first, last, [&](const auto& entry) {
    const auto& [near, far] = entry.second->ends;
    const state::PortRecord* record = context.world.find_port(near.index, near.number);
    // Where its counters are read, only they can show that it did not go down too.
    const Time seen_at =
        record != nullptr ? record->trend.read_at : context.topology().seen_at(near.index, near.number);
    const bool is_seen = seen_at >= since;
    const auto drops =
        record != nullptr ? record->trend.steepest(state::kDownSlot, context.world.watch.window) : std::nullopt;
    const bool went_down = drops && drops->amount > 0;
    return far.device->name != adapter.name && (was_alive || (is_seen && !went_down));
  });
}

void add_link_down(const CheckContext& context, CheckResult& result, std::optional<LiveLinks>& live, Place place,
                   const Identity& peer, Time since, Time found_down) {
  const std::string reason = context.world.describe_down_reason(place, since - state::kDownReasonSlack);
  if (!live) live = find_live_links(context);
  const Finding* earlier = result.standing_at(place.key());
  const bool was_alive = earlier != nullptr && earlier->severity > Severity::info;
  // A switch that does not answer may have this link up again, as the host's others are after a boot.
  const auto index = context.topology().find(place.guid);
  const bool is_outdated = index && context.is_silent(*index);
  const bool is_alive = (was_alive || !is_outdated) && is_host_alive(context, *live, peer, found_down, was_alive);
  result.fault(std::move(place),
               fmt::format("the link was up, and is down{}{}{}", is_alive ? ", while the host is alive" : "",
                           reason.empty() ? "" : ": ", reason),
               peer.type == NodeType::hca && !is_alive ? Severity::info : Severity::warning);
}

}  // namespace

void counters_unreachable(const CheckContext& context, CheckResult& result) {
  if (context.switches_without_counters > 0) {
    const std::uint16_t p_key = context.topology().local_port.partition.p_key;
    const bool is_limited = (p_key & Partition::kFullMember) == 0;
    result.fault({},
                 fmt::format("the switches are alive, but none of the {} that were asked answers for its counters{}",
                             context.switches_without_counters,
                             p_key == Partition::kDefault
                                 ? ""
                                 : fmt::format("; this host asks as a {} member of the partition {:#06x}",
                                               is_limited ? "limited" : "full", p_key & ~Partition::kFullMember)));
    return;
  }
  for (DeviceIndex index = 0; index < context.topology().devices.size(); ++index) {
    const auto& record = context.world.devices[index];
    if (context.topology().devices[index].is_switch() && record && record->contact == Contact::answered)
      result.examined({});
  }
}

void device_unresponsive(const CheckContext& context, CheckResult& result) {
  for (DeviceIndex index = 0; index < context.topology().devices.size(); ++index) {
    const Device& device = context.topology().devices[index];
    if (context.world.devices[index] && context.world.devices[index]->asked_at) result.judged();
    if (!device.is_switch()) continue;
    if (has_answered(context, index)) result.end({device.guid}, EndReason::repaired);
    if (context.is_dead(index))
      result.fault(place_of(device), fmt::format("the switch does not answer for its counters at LID {}", device.lid));
  }
  judge_chips(context, result);
  for (const auto& [guid, links] : context.lost_switches) {
    if (!context.world.watch.shard.owns(guid) || context.topology().refuses_key(guid)) continue;
    const std::string evidence =
        fmt::format("the switch has stopped answering discovery, over all {} of its known links{}", links.size(),
                    m_key_hint(context));
    name_hosts_behind(context, guid, result.fault(place_of(links.front()->peer), evidence));
  }
  for (const Link& link : context.changed_links) {
    if (!link.is_in_topology()) continue;
    const auto& [near, far] = link.ends;
    if (link.is_up() && !far.is_switch() && context.is_dead(far.index) && !is_dead_switch(context, near)) {
      result.fault(link.place(),
                   fmt::format("the link is up, but the adapter does not answer at LID {}",
                               context.topology().devices[far.index].lid),
                   Severity::warning, far.guid());
    }
    // A peer that ignored discovery was reported at the end that did not, whichever that is.
    for (const auto& [own, peer] : {std::pair(&near, &far), std::pair(&far, &near)}) {
      const Place::Key key{own->guid(), own->number};
      if (result.standing_at(key) == nullptr) continue;
      if (link.is_down() || has_answered(context, peer->index))
        result.end(key, link.is_down() ? EndReason::superseded : EndReason::repaired);
    }
  }
  for_each_loose_end(context, [&](Place place, const Port& port, PortState state, const LostLink* lost) {
    if (state == PortState::down) result.end(place.key(), EndReason::superseded);
    if (!port.peer_is_silent || !has_link(state) ||
        (lost != nullptr && context.topology().refuses_key(lost->peer.guid)))
      return;
    result.fault(std::move(place),
                 fmt::format("the link is up, but the far end ignores discovery{}", m_key_hint(context)),
                 Severity::warning);
  });
}

void link_down(const CheckContext& context, CheckResult& result) {
  std::optional<LiveLinks> live;
  result.judged();
  for (const auto& [key, finding] : result.standing) {
    const auto index = context.topology().find(key.guid);
    const Port* port = context.topology().find_port(key.guid, key.port.value_or(0));
    // The shard that owns that switch reports it, and this one has no finding to fold the link into.
    const Guid peer = finding->place.peer_guid;
    if (context.lost_switches.contains(peer) && !context.world.watch.shard.owns(peer))
      result.end(key, EndReason::superseded);
    if (port == nullptr || !port->has_peer() || !has_link(context.world.state_of(*index, *port))) continue;
    const bool is_same_peer = context.topology().devices[port->peer].guid == peer;
    result.end(key, is_same_peer ? EndReason::repaired : EndReason::retired);
  }
  for (const Link& link : context.changed_links) {
    if (!link.is_in_topology() || !link.is_down()) continue;
    const auto& [near, far] = link.ends;
    if (is_dead_switch(context, near) || is_dead_switch(context, far) ||
        !context.owns(context.topology().devices[near.index]))
      continue;
    add_link_down(context, result, live, link.place(), *far.device, context.topology().seen_at(near.index, near.number),
                  context.world.swept_at.value_or(context.world.time));
  }
  for_each_loose_end(context, [&](Place place, const Port& /*port*/, PortState state, const LostLink* lost) {
    if (state == PortState::down && lost != nullptr)
      add_link_down(context, result, live, std::move(place), lost->peer, lost->since, lost->since);
  });
}

}  // namespace ibx::analysis::checks
