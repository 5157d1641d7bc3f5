#include "infiniband_exporter/state/departures.h"

#include <algorithm>
#include <map>
#include <set>

namespace ibx::state {
namespace {

// Keeps the map's order.
template <class Key, class Entry>
std::vector<Entry> newest(std::map<Key, Entry> entries) {
  std::vector<Entry> kept;
  std::vector<std::pair<Time, Key>> by_age;
  if (entries.size() > kMostRemembered) {
    for (const auto& [key, entry] : entries) by_age.emplace_back(entry.since, key);
    std::ranges::sort(by_age);
    for (auto oldest = by_age.begin(); entries.size() > kMostRemembered; ++oldest) entries.erase(oldest->second);
  }
  kept.reserve(entries.size());
  for (auto& [key, entry] : entries) kept.push_back(std::move(entry));
  return kept;
}

// The first entry for a place stands.
class DepartureList {
 public:
  explicit DepartureList(const Topology& now) : now_(now) {}

  void add(const LostLink& link) {
    const Port* far_port = now_.find_port(link.peer.guid, link.peer_port);
    if (const Port* port = now_.find_port(link.guid, link.port); port != nullptr && port->has_peer()) {
      if (now_.devices[port->peer].name == link.peer.name) replaced_.insert(link.peer.guid);
    } else if (far_port == nullptr || !far_port->has_peer()) {
      links_.try_emplace({link.guid, link.port}, link);
    }
  }

  // Call after the links, which tell what was replaced.
  void add(const Identity& device, Time since) {
    if (!now_.find(device.guid) && !replaced_.contains(device.guid))
      devices_.try_emplace(device.guid, VanishedDevice{device, since});
  }

  Departures finish() { return {newest(std::move(links_)), newest(std::move(devices_))}; }

 private:
  const Topology& now_;
  std::map<std::pair<Guid, std::uint8_t>, LostLink> links_;
  std::map<Guid, VanishedDevice> devices_;
  std::set<Guid> replaced_;
};

bool is_unchanged(const Topology& next, const Device& device, const Port& port, const Device& peer) {
  const Port* now = next.find_port(device.guid, port.number);
  return now != nullptr && now->has_peer() && next.devices[now->peer].guid == peer.guid;
}

}  // namespace

Departures find_departures(const Topology& next, const Topology& previous, const Departures& known) {
  const Time now = std::max(next.discovered_at, next.updated_at);
  DepartureList list(next);
  for (const Device& device : previous.devices) {
    for (const Port& port : device.ports) {
      if (!port.has_peer()) continue;
      const Device& peer = previous.devices[port.peer];
      const bool filed_at_peer = !device.is_switch() && peer.is_switch();
      if (!filed_at_peer && !is_unchanged(next, device, port, peer))
        list.add({device.guid, port.number, peer, port.peer_port, now});
    }
  }
  for (const LostLink& link : known.links) list.add(link);
  for (const SilentPeer& silent : next.silent_peers)
    list.add({silent.guid, silent.port, silent.peer, silent.peer_port, now});

  for (const Device& device : previous.devices) list.add(device, now);
  for (const VanishedDevice& device : known.devices) list.add(device.identity, device.since);
  for (const SilentPeer& silent : next.silent_peers) list.add(silent.peer, now);
  return list.finish();
}

std::optional<Departures> without_those_before(const Departures& departures, Time moment) {
  const auto is_old = [&](const auto& entry) { return entry.since <= moment; };
  if (std::ranges::none_of(departures.links, is_old) && std::ranges::none_of(departures.devices, is_old))
    return std::nullopt;
  Departures rest = departures;
  std::erase_if(rest.links, is_old);
  std::erase_if(rest.devices, is_old);
  return rest;
}

}  // namespace ibx::state
