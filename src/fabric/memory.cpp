#include "infiniband_exporter/fabric/memory.h"

#include <algorithm>
#include <map>
#include <set>

namespace ibx::fabric {
namespace {

const Port* find_port(const Topology& topology, Guid guid, std::uint8_t number) {
  const auto index = topology.find(guid);
  return index ? topology.devices[*index].find_port(number) : nullptr;
}

bool is_cabled(const Topology& topology, Guid guid, std::uint8_t number) {
  const Port* port = find_port(topology, guid, number);
  return port != nullptr && port->has_peer();
}

// Keeps the map's order.
template <class Key, class Entry>
std::vector<Entry> newest(std::map<Key, Entry> entries) {
  std::vector<Entry> kept;
  std::vector<std::pair<Time, Key>> by_age;
  if (entries.size() > kMostRemembered) {
    for (const auto& [key, entry] : entries) by_age.emplace_back(entry.forget_at, key);
    std::ranges::sort(by_age);
    for (auto oldest = by_age.begin(); entries.size() > kMostRemembered; ++oldest) entries.erase(oldest->second);
  }
  kept.reserve(entries.size());
  for (auto& [key, entry] : entries) kept.push_back(std::move(entry));
  return kept;
}

class Memory {
 public:
  explicit Memory(const Topology& now) : now_(now) {}

  void add(const LostLink& link) {
    if (link.forget_at <= now_.discovered_at) return;
    if (const Port* port = find_port(now_, link.guid, link.port); port != nullptr && port->has_peer()) {
      if (now_.devices[port->peer].name == link.peer.name) replaced_.insert(link.peer.guid);
    } else if (!is_cabled(now_, link.peer.guid, link.peer_port)) {
      links_.try_emplace({link.guid, link.port}, link);
    }
  }

  // Call after the links, which tell what was replaced.
  void add(const Identity& device, Time forget_at) {
    if (forget_at <= now_.discovered_at || now_.find(device.guid) || replaced_.contains(device.guid)) return;
    devices_.try_emplace(device.guid, VanishedDevice{device, forget_at});
  }

  void store_in(Topology& topology) {
    topology.lost_links = newest(std::move(links_));
    topology.vanished = newest(std::move(devices_));
  }

 private:
  const Topology& now_;
  std::map<std::pair<Guid, std::uint8_t>, LostLink> links_;
  std::map<Guid, VanishedDevice> devices_;
  std::set<Guid> replaced_;
};

bool is_unchanged(const Topology& next, const Device& device, const Port& port, const Device& peer) {
  const Port* now = find_port(next, device.guid, port.number);
  return now != nullptr && now->has_peer() && next.devices[now->peer].guid == peer.guid;
}

}  // namespace

void remember(Topology& next, const Topology* previous, Duration forget_after) {
  const Topology nothing;
  const Topology& before = previous != nullptr ? *previous : nothing;
  const Time forget_at = next.discovered_at + forget_after;
  for (LostLink& link : next.lost_links) link.forget_at = forget_at;

  Memory memory(next);
  for (const Device& device : before.devices) {
    for (const Port& port : device.ports) {
      if (!port.has_peer()) continue;
      const Device& peer = before.devices[port.peer];
      const bool filed_at_peer = !device.is_switch() && peer.is_switch();
      if (filed_at_peer || is_unchanged(next, device, port, peer)) continue;
      memory.add({device.guid, port.number, peer, port.peer_port, forget_at});
    }
  }
  for (const LostLink& link : before.lost_links) memory.add(link);
  for (const LostLink& link : next.lost_links) memory.add(link);

  for (const Device& device : before.devices) memory.add(device, forget_at);
  for (const VanishedDevice& device : before.vanished) memory.add(device, device.forget_at);
  for (const LostLink& link : next.lost_links) memory.add(link.peer, forget_at);
  memory.store_in(next);
}

}  // namespace ibx::fabric
