#include "infiniband_exporter/analysis/verdict/reach.h"

#include <algorithm>

namespace ibx::analysis {

Reach::Reach(const state::World& world) {
  if (!world.topology) return;
  const auto add = [&](const Identity& device) {
    if (device.is_switch()) switches_.emplace(device.guid, switches_.size());
    if (!device.is_switch()) host_of_[device.guid] = device.host_name();
  };
  for (const Device& device : world.topology->devices) add(device);
  for (const VanishedDevice& device : world.departures->devices) add(device.identity);
  neighbours_.resize(switches_.size());
  lost_neighbours_.resize(switches_.size());
  hops_.resize(switches_.size());
  for (const Edge& link : edges_of(*world.topology)) {
    const auto near = switch_at(link.near.device->guid);
    const auto far = switch_at(link.far.device->guid);
    if (near && !far) switches_of_[link.far.device->guid].push_back(*near);
    if (!near || !far || world.is_down(link)) continue;
    neighbours_[*near].push_back(*far);
    neighbours_[*far].push_back(*near);
  }
  for (const LostLink& lost : world.departures->links) {
    const Port* far_port = world.topology->find_port(lost.peer.guid, lost.peer_port);
    if (far_port != nullptr && far_port->has_peer()) continue;  // That cable has been moved.
    const auto near = switch_at(lost.guid);
    const auto far = switch_at(lost.peer.guid);
    if (near && !far) switches_of_[lost.peer.guid].push_back(*near);
    if (near && far && !world.topology->find(lost.peer.guid)) lost_neighbours_[*far].push_back(*near);
  }
}

std::optional<std::uint32_t> Reach::switch_at(Guid guid) const {
  const auto found = switches_.find(guid);
  return found != switches_.end() ? std::optional(found->second) : std::nullopt;
}

void Reach::measure_from(std::uint32_t start) {
  std::vector<std::uint8_t>& hops = hops_[start];
  if (!hops.empty()) return;
  hops.assign(switches_.size(), kFar);
  hops[start] = 0;
  std::vector<std::uint32_t> queue{start};
  for (std::size_t next = 0; next < queue.size() && queue.size() < hops.size() && hops[queue[next]] < kFar - 1;
       ++next) {
    for (const std::uint32_t neighbour : neighbours_[queue[next]]) {
      if (hops[neighbour] != kFar) continue;
      hops[neighbour] = hops[queue[next]] + 1;
      queue.push_back(neighbour);
    }
  }
}

Reach::Hosts Reach::prepare(std::vector<Guid> adapters) {
  std::ranges::sort(adapters);
  Hosts hosts{std::move(adapters)};
  for (const Guid guid : hosts.adapters) {
    if (const auto own = switch_at(guid)) hosts.switches.push_back(*own);
    if (const auto found = switches_of_.find(guid); found != switches_of_.end())
      hosts.switches.insert(hosts.switches.end(), found->second.begin(), found->second.end());
    hosts.are_several |= guid != hosts.adapters.front() && !is_made_up(guid) &&
                         (host_of_[guid].empty() || host_of_[guid] != host_of_[hosts.adapters.front()]);
  }
  std::ranges::sort(hosts.switches);
  hosts.switches.erase(std::unique(hosts.switches.begin(), hosts.switches.end()), hosts.switches.end());
  for (const std::uint32_t start : hosts.switches) measure_from(start);
  return hosts;
}

// Whether a way of so many hops from an entry to an exit is part of a shortest path, or would be if it were up.
bool Reach::lies_between(const Hosts& hosts, std::span<const std::uint32_t> entries,
                         std::span<const std::uint32_t> exits, unsigned hops) const {
  const auto nearest = [&](std::uint32_t start, std::span<const std::uint32_t> ends) {
    unsigned least = kFar;
    for (const std::uint32_t end : ends) least = std::min<unsigned>(least, hops_[start][end]);
    return least;
  };
  std::vector<unsigned> from_exit(hosts.switches.size());
  std::ranges::transform(hosts.switches, from_exit.begin(), [&](std::uint32_t start) { return nearest(start, exits); });
  for (const std::uint32_t start : hosts.switches) {
    const unsigned to_entry = nearest(start, entries);
    // A way that is longer than another to the same exit begins no shortest path.
    if (std::ranges::all_of(exits, [&](std::uint32_t exit) { return hops_[start][exit] < to_entry + hops; })) continue;
    for (std::size_t other = 0; other < hosts.switches.size(); ++other) {
      if (hosts.switches[other] != start && to_entry + hops + from_exit[other] <= hops_[start][hosts.switches[other]])
        return true;
    }
  }
  return false;
}

std::optional<Exposure> Reach::exposure_of(const Hosts& hosts, const Place& place) const {
  const auto is_ours = [&](Guid guid) { return std::ranges::binary_search(hosts.adapters, guid); };
  if (is_ours(place.guid) || is_ours(place.peer_guid)) return Exposure::direct;
  const auto near = switch_at(place.guid);
  const auto far = switch_at(place.peer_guid);
  if (!near || (place.port && !far)) return std::nullopt;
  if (!place.port && std::ranges::binary_search(hosts.switches, *near)) return Exposure::direct;
  if (!hosts.are_several) return std::nullopt;
  const std::vector<std::uint32_t>& around = lost_neighbours_[*near];
  bool is_on_path = false;
  if (far) {
    is_on_path = lies_between(hosts, {&*near, 1}, {&*far, 1}, 1);
  } else if (around.empty()) {
    is_on_path = lies_between(hosts, {&*near, 1}, {&*near, 1}, 0);
  } else {
    is_on_path = lies_between(hosts, around, around, 2);
  }
  return is_on_path ? std::optional(Exposure::path) : std::nullopt;
}

double Reach::count_paths(Guid from, Guid to) const {
  const auto start = switch_at(from);
  const auto end = switch_at(to);
  if (!start || !end || hops_[*start].empty()) return 1;
  const std::vector<std::uint8_t>& hops = hops_[*start];
  std::vector<double> ways(hops.size());
  ways[*start] = 1;
  for (unsigned distance = 0; distance < hops[*end] && hops[*end] != kFar; ++distance) {
    for (std::uint32_t at = 0; at < hops.size(); ++at) {
      for (const std::uint32_t next :
           hops[at] == distance ? std::span(neighbours_[at]) : std::span<const std::uint32_t>())
        ways[next] = std::min(ways[next] + (hops[next] == distance + 1 ? ways[at] : 0), 0x1p53);
    }
  }
  return ways[*end];
}

}  // namespace ibx::analysis
