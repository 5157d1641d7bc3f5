#include "infiniband_exporter/analysis/checks.h"

// What does not answer, and which links are down. A dead switch is one finding: nothing is said of its links, nor
// of what can only be reached through it.
namespace ibx::analysis::checks {
namespace {

bool is_dead_switch(const Scene& scene, const End& end) { return end.device->is_switch() && scene.is_dead(end.index); }

// It has neither answered nor been found dead.
bool is_undecided(const Scene& scene, DeviceIndex index) {
  const auto& record = scene.world.devices[index];
  const bool has_answered = record && record->contact == Contact::answered && !record->withholds_counters;
  return scene.world.asks(scene.topology().devices[index]) && !has_answered && !scene.is_dead(index);
}

// Calls `visit` for each of our ports without a peer, unless a lost or dead switch accounts for it.
template <class Visit>
void for_each_loose_end(const Scene& scene, Visit visit) {
  const Departures& departures = *scene.world.departures;
  for (DeviceIndex index = 0; index < scene.topology().devices.size(); ++index) {
    const Device& device = scene.topology().devices[index];
    if (!scene.owns(device) || scene.is_dead(index)) continue;
    for (const Port& port : device.ports) {
      if (port.has_peer()) continue;
      const LostLink* lost = departures.find_link(device.guid, port.number);
      if (lost != nullptr &&
          (scene.lost_switches.contains(lost->peer.guid) || departures.is_filed_at_peer(*lost, scene.topology())))
        continue;
      if (lost == nullptr && !port.peer_is_silent) continue;
      visit(
          place_of(device, port.number, lost != nullptr ? &lost->peer : nullptr, lost != nullptr ? lost->peer_port : 0),
          port, scene.world.state_of(index, port), lost);
    }
  }
}

// With a key for each port, ours opens this host's port and nothing beyond.
std::string_view m_key_hint(const Scene& scene) {
  return scene.topology().devices.size() == 1 && scene.topology().silent_peer_count() > 0
             ? "; it may want an M_Key, or one of its own, which discovery cannot use"
             : "";
}

void add_link_down(const Scene& scene, Verdicts& verdicts, Place place, const Identity& peer, Time since) {
  const std::string reason = scene.world.describe_fall(place, since - state::kFallSlack);
  verdicts.fault(std::move(place), fmt::format("the link was up, and is down{}{}", reason.empty() ? "" : ": ", reason),
                 peer.type == NodeType::hca ? Severity::info : Severity::warning);
}

}  // namespace

void counters_unreachable(const Scene& scene, Verdicts& verdicts) {
  if (scene.switches_without_counters > 0) {
    const std::uint16_t p_key = scene.topology().local_port.partition.p_key;
    const bool is_limited = (p_key & Partition::kFullMember) == 0;
    verdicts.fault({},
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
      verdicts.judged();
  }
  if (!verdicts.ran) verdicts.unread({});
}

void device_unresponsive(const Scene& scene, Verdicts& verdicts) {
  for (DeviceIndex index = 0; index < scene.topology().devices.size(); ++index) {
    const Device& device = scene.topology().devices[index];
    if (scene.world.devices[index] && scene.world.devices[index]->asked_at) verdicts.judged();
    if (!device.is_switch()) continue;
    if (is_undecided(scene, index)) verdicts.unread({device.guid});
    if (scene.is_dead(index))
      verdicts.fault(place_of(device),
                     fmt::format("the switch does not answer for its counters at LID {}", device.lid));
  }
  for (const auto& [guid, links] : scene.lost_switches) {
    if (!scene.world.watch.shard.owns(guid)) continue;
    verdicts.fault(place_of(links.front()->peer),
                   fmt::format("the switch has stopped answering discovery, over all {} of its known links{}",
                               links.size(), m_key_hint(scene)));
  }
  for (const Link& link : scene.links) {
    if (link.far.device->is_switch() || scene.world.is_down(link)) continue;
    if (scene.is_dead(link.far.index) && !is_dead_switch(scene, link.near)) {
      verdicts.fault(place_of(link),
                     fmt::format("the link is up, but the adapter does not answer at LID {}", link.far.device->lid),
                     Severity::warning);
    } else if (is_undecided(scene, link.far.index)) {
      verdicts.unread({link.near.device->guid, link.near.port->number});
    }
  }
  for_each_loose_end(scene, [&](Place place, const Port& port, PortState state, const LostLink* /*lost*/) {
    if (!port.peer_is_silent || !has_link(state)) return;
    verdicts.fault(std::move(place),
                   fmt::format("the link is up, but the far end ignores discovery{}", m_key_hint(scene)),
                   Severity::warning);
  });
}

void link_down(const Scene& scene, Verdicts& verdicts) {
  verdicts.judged();
  for (const Link& link : scene.links) {
    if (is_dead_switch(scene, link.near) || is_dead_switch(scene, link.far) || !scene.owns(*link.near.device)) continue;
    if (scene.world.is_down(link))
      add_link_down(scene, verdicts, place_of(link), *link.far.device,
                    scene.topology().seen_at(link.near.index, link.near.port->number));
  }
  for_each_loose_end(scene, [&](Place place, const Port& /*port*/, PortState state, const LostLink* lost) {
    if (state == PortState::unknown) verdicts.unread(place.key());
    if (state == PortState::down && lost != nullptr)
      add_link_down(scene, verdicts, std::move(place), lost->peer, lost->since);
  });
}

}  // namespace ibx::analysis::checks
