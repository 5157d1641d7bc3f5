#include "infiniband_exporter/sources/counters/change_watch.h"

#include <algorithm>

namespace ibx::sources {
namespace {

constexpr Duration kFirstHold = 1s;
constexpr Duration kLongestHold = 5min;
constexpr Duration kQuietTime = 1min;      // After this much quiet beyond its hold, a place starts afresh.
constexpr Duration kWaitForAManager = 5s;  // It is busy when cables have changed, and those are looked for first.
constexpr Guid kWholeFabric = 0;

std::bitset<256> ports_to_watch(const FabricReading& sweep, const Device& device, const LastAnswer& previous) {
  std::bitset<256> watched;
  if (!device.is_switch()) return watched;
  const bool ours = sweep.shard.owns(device) && sweep.agenda.switches.has(Group::base);
  for (const Port& port : device.ports) {
    const bool unsettled = port.state == PortState::initializing || port.state == PortState::unknown ||
                           last_seen(previous, port.number).state.value_or(port.state) != port.state;
    // Another shard's switch, too, is the only place where we can see our own device come back.
    const LostLink* lost = port.has_peer() ? nullptr : sweep.departures->find_link(device.guid, port.number);
    const bool peer_is_ours =
        lost != nullptr && sweep.shard.owns(lost->peer.guid) && sweep.agenda.groups_for(lost->peer).has(Group::base);
    watched[port.number] = peer_is_ours || (ours && (unsettled || lost != nullptr));
  }
  return watched;
}

bool has_base_counters(const std::vector<LastSeen>& ports) {
  return std::ranges::any_of(ports, [](const LastSeen& port) { return port.link_downs.has_value(); });
}

}  // namespace

std::vector<PollJob> ChangeWatch::plan(const FabricReading& sweep) {
  const Topology& topology = *sweep.topology;
  std::erase_if(devices_, [&](const auto& entry) { return !topology.find(entry.first); });
  std::vector<std::pair<std::uint64_t, PollJob>> by_turn;
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    const Device& device = topology.devices[index];
    const bool wanted = sweep.wants(device);
    if (!wanted && !(device.is_switch() && is_unicast(device.lid) && !device.repeats_guid)) continue;
    const DeviceState& state = devices_[device.guid];
    PollJob job{.device = index,
                .groups = wanted ? sweep.agenda.groups_for(device) : GroupSet{},
                .watched_ports = ports_to_watch(sweep, device, state.last_answer),
                .previous = state.last_answer,
                .was_silent = state.silent_at == device.lid};
    if (wanted || job.watched_ports.any()) by_turn.emplace_back(state.last_sweep, std::move(job));
  }
  std::ranges::sort(by_turn, {}, [](const auto& entry) { return std::pair(entry.first, entry.second.device); });
  std::vector<PollJob> jobs;
  jobs.reserve(by_turn.size());
  for (auto& [turn, job] : by_turn) jobs.push_back(std::move(job));
  return jobs;
}

void ChangeWatch::recall(Guid guid, std::vector<LastSeen> ports) {
  devices_[guid].last_answer = std::make_shared<const std::vector<LastSeen>>(std::move(ports));
}

Changes ChangeWatch::observe(const FabricReading& sweep) {
  ++sweeps_;
  now_ = sweep.time + sweep.duration;
  changes_ = {};
  std::erase_if(back_offs_,
                [&](const auto& entry) { return entry.second.refresh_at + entry.second.hold + kQuietTime < now_; });
  observe_local_port(sweep);
  for (DeviceIndex index = 0; index < sweep.devices.size(); ++index) {
    if (sweep.devices[index])
      observe_device(sweep.topology->devices[index], sweep.devices[index], sweep.topology_is_new);
  }
  return changes_;
}

void ChangeWatch::observe_local_port(const FabricReading& sweep) {
  const Topology& topology = *sweep.topology;
  const bool has_error = sweep.error.has_value();
  if (std::exchange(had_error_, has_error) != has_error && sweeps_ > 1) needs_discovery(kWholeFabric);
  if (sweep.subnet_managers.complete) {
    // It may have been stopped, which its port tells. Or it is only busy, as it is for minutes on a large fabric.
    const std::vector<Guid> known = std::exchange(silent_managers_, sweep.subnet_managers.silent);
    for (const Guid guid : silent_managers_) {
      if (std::ranges::count(known, guid) == 0) changed(guid, 0, kWaitForAManager);
    }
  }
  if (!sweep.local || !topology.local_device) return;
  const Device& device = topology.devices[*topology.local_device];
  const Port* own = device.is_switch() ? nullptr : device.find_port(topology.local_port.smp_number);
  const bool state_differs = own != nullptr && own->state != sweep.local->state;
  if (state_differs || device.lid != sweep.local->lid || topology.sm_lid != sweep.local->sm_lid) {
    needs_discovery(kWholeFabric);
  }
}

void ChangeWatch::observe_device(const Device& device, const std::shared_ptr<const DeviceReading>& reading,
                                 bool topology_is_new) {
  DeviceState& state = devices_[device.guid];
  state.last_sweep = sweeps_;
  if (reading->contact == Contact::wrong_device) needs_discovery(device.guid);
  if (reading->contact == Contact::silent && std::exchange(state.silent_at, device.lid) != device.lid) {
    if (!topology_is_new)
      changed(device.guid, device.is_switch() || device.ports.empty() ? 0 : device.ports.front().number);
  }
  if (reading->contact != Contact::answered) return;
  state.silent_at = 0;
  std::vector<LastSeen> seen;
  seen.reserve(reading->ports.size());
  for (const PortReading& port : reading->ports) {
    const auto downs = port.get(kLinkDowned);
    const auto downs_before = last_seen(state.last_answer, port.number).link_downs;
    seen.push_back({port.number, port.state, downs});
    const bool went_down = downs && downs_before && *downs != *downs_before && *downs != 0;
    const bool differs =
        port.state && *port.state != PortState::unknown && *port.state != device.find_port(port.number)->state;
    if (went_down || differs) changed(device.guid, port.number);
    // With nothing to compare with, any link-down may have come after the discovery.
    if (sweeps_ == 1 && !topology_is_new && !downs_before && downs.value_or(0) > 0) needs_discovery(kWholeFabric);
  }
  if (has_base_counters(seen) || !state.last_answer || !has_base_counters(*state.last_answer))
    recall(device.guid, std::move(seen));
}

Duration ChangeWatch::delay_for(PortId place) {
  const auto [entry, first] = back_offs_.try_emplace(place, BackOff{now_, kFirstHold});
  BackOff& back_off = entry->second;
  const bool still_pending = back_off.refresh_at >= now_;
  if (!first && !still_pending) {
    back_off.refresh_at = std::max(now_, back_off.refresh_at + back_off.hold);
    back_off.hold = std::min(back_off.hold * 2, kLongestHold);
  }
  return back_off.refresh_at - now_;
}

void ChangeWatch::changed(Guid guid, std::uint8_t port, Duration shortest_delay) {
  const Duration delay = std::max(delay_for({guid, port}), shortest_delay);
  changes_.ports_in = changes_.ports.empty() ? delay : std::min(changes_.ports_in, delay);
  changes_.ports.emplace(guid, port);
}

void ChangeWatch::needs_discovery(Guid cause) {
  const Duration delay = delay_for({cause, 0});
  changes_.whole_in = std::min(changes_.whole_in.value_or(delay), delay);
}

}  // namespace ibx::sources
