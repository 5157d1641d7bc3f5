#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/formats/hostlist.h"

// What does not answer, and which links are down. A dead switch is one finding: nothing is said of its links, nor
// of what can only be reached through it.
namespace ibx::analysis::checks {
namespace {

bool is_dead_switch(const Scene& scene, const End& end) { return end.device->is_switch() && scene.is_dead(end.index); }

// A device that this process does not ask for counters has shown itself by answering the discovery.
bool has_answered(const Scene& scene, DeviceIndex index) {
  const auto& record = scene.world.devices[index];
  return !scene.world.asks(scene.topology().devices[index]) ||
         (record && record->contact == Contact::answered && !record->withholds_counters);
}

bool leads_inside(const Scene& scene, const Device& device, const Port& port) {
  return is_inner_port(device.panel, port.number) ||
         std::ranges::any_of(scene.topology().silent_peers, [&](const SilentPeer& silent) {
           return silent.guid == device.guid && silent.port == port.number && silent.peer.is_aggregation_node();
         });
}

// Calls `visit` for each of our ports without a peer, unless a lost or dead switch accounts for it.
template <class Visit>
void for_each_loose_end(const Scene& scene, Visit visit) {
  const Departures& departures = *scene.world.departures;
  for (DeviceIndex index = 0; index < scene.topology().devices.size(); ++index) {
    const Device& device = scene.topology().devices[index];
    if (!scene.owns(device) || scene.is_dead(index)) continue;
    for (const Port& port : device.ports) {
      if (port.has_peer() || (port.peer_is_silent && leads_inside(scene, device, port))) continue;
      const LostLink* lost = departures.find_link(device.guid, port.number);
      if (lost != nullptr &&
          (scene.lost_switches.contains(lost->peer.guid) || departures.is_filed_at_peer(*lost, scene.topology())))
        continue;
      if (lost == nullptr && !port.peer_is_silent) continue;
      visit(scene.world.place_at(index, port), port, scene.world.state_of(index, port), lost);
    }
  }
}

// With a key for each port, ours opens this host's port and nothing beyond.
std::string_view m_key_hint(const Scene& scene) {
  return scene.topology().devices.size() == 1 && scene.topology().silent_peer_count() > 0
             ? "; it may want an M_Key, or one of its own, which discovery cannot use"
             : "";
}

void name_hosts_behind(const Scene& scene, Guid dead_switch, CheckResult::Fault& fault) {
  std::vector<std::string> hosts;
  for (const LostLink& link :
       std::ranges::equal_range(scene.world.departures->links, dead_switch, {}, &LostLink::guid)) {
    if (!link.peer.is_host() || scene.topology().find(link.peer.guid)) continue;
    fault.cut_off.emplace_back(link.peer.guid, link.peer.name);
    if (!link.peer.host_name().empty()) hosts.emplace_back(link.peer.host_name());
  }
  if (!hosts.empty()) fault.evidence += "; behind it are " + formats::fold_hostlist(hosts);
}

// By host: its links that are up.
using LiveLinks = std::multimap<std::string_view, const Link*>;

LiveLinks find_live_links(const Scene& scene) {
  LiveLinks live;
  for (const Link& link : scene.all_links()) {
    const std::string_view host = link.far.device->host_name();
    if (!host.empty() && !link.far.device->has_namesake && !scene.world.is_down(link) &&
        !scene.is_silent(link.near.index))
      live.emplace(host, &link);
  }
  return live;
}

// Another link of that host was up in the reading that found this one down, or in a later one. It has not fallen
// itself, as it would in a reboot. Once that is known, it holds for as long as any link of the host is up.
bool is_host_alive(const Scene& scene, const LiveLinks& live, const Identity& adapter, Time found_down,
                   bool was_alive) {
  constexpr Duration kOneReading = 2s;
  const Time since = found_down - kOneReading;
  const auto [first, last] = live.equal_range(adapter.host_name());
  return std::any_of(first, last, [&](const auto& entry) {
    const auto& [near, far] = *entry.second;
    const state::PortRecord* record = scene.world.find_port(near.index, near.port->number);
    const bool is_seen = scene.topology().seen_at(near.index, near.port->number) >= since ||
                         (record != nullptr && record->trend.read_at >= since);
    const auto falls =
        record != nullptr ? record->trend.steepest(state::kDownSlot, scene.world.watch.window) : std::nullopt;
    const bool has_fallen = falls && falls->amount > 0;
    return far.device->name != adapter.name && (was_alive || (is_seen && !has_fallen));
  });
}

void add_link_down(const Scene& scene, CheckResult& result, std::optional<LiveLinks>& live, Place place,
                   const Identity& peer, Time since, Time found_down) {
  const std::string reason = scene.world.describe_down_reason(place, since - state::kDownReasonSlack);
  if (!live) live = find_live_links(scene);
  const Finding* earlier = result.standing_at(place.key());
  const bool is_alive =
      is_host_alive(scene, *live, peer, found_down, earlier != nullptr && earlier->severity > Severity::info);
  result.fault(std::move(place),
               fmt::format("the link was up, and is down{}{}{}", is_alive ? ", while the host is alive" : "",
                           reason.empty() ? "" : ": ", reason),
               peer.type == NodeType::hca && !is_alive ? Severity::info : Severity::warning);
}

}  // namespace

void counters_unreachable(const Scene& scene, CheckResult& result) {
  if (scene.switches_without_counters > 0) {
    const std::uint16_t p_key = scene.topology().local_port.partition.p_key;
    const bool is_limited = (p_key & Partition::kFullMember) == 0;
    result.fault({},
                 fmt::format("the switches are alive, but none of the {} that were asked answers for its counters{}",
                             scene.switches_without_counters,
                             p_key == Partition::kDefault
                                 ? ""
                                 : fmt::format("; this host asks as a {} member of the partition {:#06x}",
                                               is_limited ? "limited" : "full", p_key & ~Partition::kFullMember)));
    return;
  }
  for (DeviceIndex index = 0; index < scene.topology().devices.size(); ++index) {
    const auto& record = scene.world.devices[index];
    if (scene.topology().devices[index].is_switch() && record && record->contact == Contact::answered)
      result.examined({});
  }
}

void device_unresponsive(const Scene& scene, CheckResult& result) {
  for (DeviceIndex index = 0; index < scene.topology().devices.size(); ++index) {
    const Device& device = scene.topology().devices[index];
    if (scene.world.devices[index] && scene.world.devices[index]->asked_at) result.judged();
    if (!device.is_switch()) continue;
    if (has_answered(scene, index)) result.end({device.guid}, EndReason::repaired);
    if (scene.is_dead(index))
      result.fault(place_of(device), fmt::format("the switch does not answer for its counters at LID {}", device.lid));
  }
  for (const auto& [guid, links] : scene.lost_switches) {
    if (!scene.world.watch.shard.owns(guid)) continue;
    const std::string evidence =
        fmt::format("the switch has stopped answering discovery, over all {} of its known links{}", links.size(),
                    m_key_hint(scene));
    name_hosts_behind(scene, guid, result.fault(place_of(links.front()->peer), evidence));
  }
  for (const Link& link : scene.restless_links) {
    const bool is_down = scene.world.is_down(link);
    if (!is_down && !link.far.device->is_switch() && scene.is_dead(link.far.index) &&
        !is_dead_switch(scene, link.near)) {
      result.fault(place_of(link),
                   fmt::format("the link is up, but the adapter does not answer at LID {}", link.far.device->lid),
                   Severity::warning);
    }
    // A peer that ignored discovery was reported at the end that did not, whichever that is.
    for (const auto& [own, peer] : {link, link.seen_from_far_end()}) {
      const Place::Key key{own.device->guid, own.port->number};
      if (result.standing_at(key) == nullptr) continue;
      if (is_down || has_answered(scene, peer.index))
        result.end(key, is_down ? EndReason::superseded : EndReason::repaired);
    }
  }
  for_each_loose_end(scene, [&](Place place, const Port& port, PortState state, const LostLink* /*lost*/) {
    if (state == PortState::down) result.end(place.key(), EndReason::superseded);
    if (!port.peer_is_silent || !has_link(state)) return;
    result.fault(std::move(place),
                 fmt::format("the link is up, but the far end ignores discovery{}", m_key_hint(scene)),
                 Severity::warning);
  });
}

void link_down(const Scene& scene, CheckResult& result) {
  std::optional<LiveLinks> live;
  result.judged();
  for (const auto& [key, finding] : result.standing) {
    const auto index = scene.topology().find(key.guid);
    const Port* port = scene.topology().find_port(key.guid, key.port.value_or(0));
    if (port == nullptr || !port->has_peer() || !has_link(scene.world.state_of(*index, *port))) continue;
    const bool is_same_peer = scene.topology().devices[port->peer].guid == finding->place.peer_guid;
    result.end(key, is_same_peer ? EndReason::repaired : EndReason::retired);
  }
  for (const Link& link : scene.restless_links) {
    if (is_dead_switch(scene, link.near) || is_dead_switch(scene, link.far) || !scene.owns(*link.near.device)) continue;
    if (scene.world.is_down(link))
      add_link_down(scene, result, live, place_of(link), *link.far.device,
                    scene.topology().seen_at(link.near.index, link.near.port->number),
                    scene.world.swept_at.value_or(scene.world.time));
  }
  for_each_loose_end(scene, [&](Place place, const Port& /*port*/, PortState state, const LostLink* lost) {
    if (state == PortState::down && lost != nullptr)
      add_link_down(scene, result, live, std::move(place), lost->peer, lost->since, lost->since);
  });
}

}  // namespace ibx::analysis::checks
