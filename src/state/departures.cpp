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

// Departures while they are being collected. The first entry for a place stands.
struct DepartureMaps {
  void add(const LostLink& link) { links.try_emplace({link.guid, link.port}, link); }
  void add(const Identity& device, Time since) { devices.try_emplace(device.guid, VanishedDevice{device, since}); }
  void add(const Departures& departures) {
    for (const LostLink& link : departures.links) add(link);
    for (const auto& [device, since] : departures.devices) add(device, since);
    for (const SlowedLink& link : departures.slowed_links) slowed.try_emplace({link.guid, link.port}, link);
  }
  Departures finish() { return {newest(std::move(links)), newest(std::move(devices)), newest(std::move(slowed))}; }

  std::map<PortId, LostLink> links;
  std::map<Guid, VanishedDevice> devices;
  std::map<PortId, SlowedLink> slowed;
};

class Comparer {
 public:
  Comparer(const Topology& next, const Topology& previous, const Departures& known)
      : next_(next), previous_(previous), known_(known), now_(std::max(next.discovered_at, next.updated_at)) {}

  Comparison compare() {
    collect();
    std::vector<Replacement> replacements = find_replacements();
    for (const Replacement& replacement : replacements) lost_.devices.erase(replacement.old_device.guid);
    hand_links_to_successors();
    follow_moved_adapters();
    drop_what_is_cabled_again();
    return {lost_.finish(), std::move(replacements)};
  }

 private:
  const Device* peer_at(PortId id) const {
    const Port* port = next_.find_port(id.first, id.second);
    return port != nullptr && port->has_peer() ? &next_.devices[port->peer] : nullptr;
  }

  void collect() {
    for (const Device& device : previous_.devices) {
      if (!next_.find(device.guid)) lost_.add(device, now_);
      for (const Port& port : device.ports) {
        if (!port.has_peer()) continue;
        const Device& peer = previous_.devices[port.peer];
        const Device* present_peer = peer_at({device.guid, port.number});
        const bool is_kept_at_switch = !device.is_switch() && peer.is_switch();
        if (!is_kept_at_switch && (present_peer == nullptr || present_peer->guid != peer.guid))
          lost_.add({device.guid, port.number, peer, port.peer_port, now_, port.rate});
      }
    }
    lost_.add(known_);
    for (auto& [id, link] : lost_.links) {
      // The hosts of a switch that was away have their full time to follow it.
      if (link.peer.type == NodeType::hca && known_.find_device(link.guid) != nullptr) link.since = now_;
    }
    for (const SilentPeer& silent : next_.silent_peers) {
      lost_.add({silent.guid, silent.port, silent.peer, silent.peer_port, now_});
      lost_.add(silent.peer, now_);
    }
    // An aggregation node comes and goes with its switch, and with SHARP.
    std::erase_if(lost_.devices, [&](const auto& entry) {
      return next_.find(entry.first) || entry.second.identity.is_aggregation_node();
    });
    std::erase_if(lost_.links, [&](const auto& entry) {
      const LostLink& link = entry.second;
      const auto own = previous_.find(link.guid);
      return link.peer.is_aggregation_node() ||
             (own && is_inner_link(previous_.devices[*own], link.port, link.peer, link.peer_port));
    });
  }

  // An adapter that was on the fabric before has only been plugged in elsewhere. A switch that was takes more than a
  // few hosts that were moved to it: most of all cables, and not only of those whose far end is still there.
  bool can_replace(const Device& candidate, const Identity& gone, std::size_t cables_taken = 0) const {
    const bool is_new = !previous_.find(candidate.guid) && known_.find_device(candidate.guid) == nullptr;
    const std::size_t cables =
        std::distance(lost_.links.lower_bound({gone.guid, 0}), lost_.links.upper_bound({gone.guid, 255}));
    return candidate.type == gone.type && (is_new || (candidate.is_switch() && 2 * cables_taken > cables));
  }

  // A device is replaced once most of its cables to devices that are still there lead to one other device.
  std::vector<Replacement> find_replacements() {
    std::map<Guid, std::map<PortId, LinkRate>> far_ends;
    for (const auto& [id, link] : lost_.links) {
      if (lost_.devices.contains(link.peer.guid) && next_.find(link.guid)) far_ends[link.peer.guid][id] = link.rate;
      if (lost_.devices.contains(link.guid) && next_.find(link.peer.guid))
        far_ends[link.guid][{link.peer.guid, link.peer_port}] = link.rate;
    }
    std::vector<Replacement> replacements;
    for (const auto& [guid, ends] : far_ends) {
      const Identity& gone = lost_.devices.at(guid).identity;
      std::map<const Device*, std::size_t> votes;
      for (const auto& [id, rate] : ends) ++votes[peer_at(id)];
      for (const auto& [candidate, count] : votes) {
        if (candidate == nullptr || count * 2 <= ends.size() || !can_replace(*candidate, gone, count)) continue;
        successors_[guid] = candidate;
        replacements.push_back({gone, *candidate});
        // Those that turn out to be as fast as before are dropped again.
        for (const auto& [id, rate] : ends) {
          lost_.slowed.try_emplace(id, SlowedLink{id.first, id.second, 0, rate, now_}).first->second.peer =
              candidate->guid;
        }
      }
    }
    add_replacements_by_name(replacements);
    return replacements;
  }

  // A host's new adapter may have been plugged into another port than the old one.
  void add_replacements_by_name(std::vector<Replacement>& replacements) {
    std::map<std::string_view, const Identity*> gone;
    for (const auto& [guid, device] : lost_.devices) {
      const Identity& adapter = device.identity;
      if (!adapter.host_name().empty() && !adapter.has_namesake && !successors_.contains(guid))
        gone[adapter.name] = &adapter;
    }
    for (const Device& candidate : gone.empty() ? std::span<const Device>() : next_.devices) {
      const auto found = gone.find(candidate.name);
      if (found == gone.end() || candidate.has_namesake || !can_replace(candidate, *found->second)) continue;
      successors_[found->second->guid] = &candidate;
      replacements.push_back({*found->second, candidate});
      for (const auto& [id, link] : lost_.links) {
        if (link.peer.guid == found->second->guid)
          lost_.slowed.try_emplace(id, SlowedLink{id.first, id.second, 0, link.rate, now_}).first->second.peer =
              candidate.guid;
      }
    }
  }

  void hand_links_to_successors() {
    if (successors_.empty()) return;
    for (auto& [id, link] : std::exchange(lost_.links, {})) {
      if (const auto successor = successors_.find(link.guid); successor != successors_.end()) {
        if (successor->second->find_port(link.port) == nullptr) continue;
        link.guid = successor->second->guid;
      }
      if (successors_.contains(link.peer.guid)) link.peer = *successors_.at(link.peer.guid);
      lost_.add(link);
    }
  }

  // A slower adapter is as slow at another port.
  void follow_moved_adapters() {
    for (auto& [id, link] : std::exchange(lost_.slowed, {})) {
      const auto index = next_.find(link.peer);
      const Device* adapter = index && next_.devices[*index].ports.size() == 1 ? &next_.devices[*index] : nullptr;
      if (adapter != nullptr && adapter->ports.front().has_peer()) {
        link.guid = next_.devices[adapter->ports.front().peer].guid;
        link.port = adapter->ports.front().peer_port;
      }
      lost_.slowed.try_emplace({link.guid, link.port}, link);
    }
  }

  void drop_what_is_cabled_again() {
    const auto is_open = [&](const LostLink& link) {
      return peer_at({link.guid, link.port}) == nullptr && peer_at({link.peer.guid, link.peer_port}) == nullptr;
    };
    std::set<Guid> awaited;
    for (const auto& [id, link] : lost_.links) {
      if (is_open(link)) awaited.insert({link.guid, link.peer.guid});
    }
    std::erase_if(lost_.devices, [&](const auto& entry) {
      return entry.second.identity.type != NodeType::hca && !awaited.contains(entry.first);
    });
    // A vanished switch keeps the list of all its cables, since they move to its successor one by one.
    std::erase_if(lost_.links, [&](const auto& entry) {
      return !is_open(entry.second) && !lost_.devices.contains(entry.second.guid);
    });
    std::erase_if(lost_.slowed, [&](const auto& entry) {
      const auto& [id, link] = entry;
      const Device* peer = peer_at(id);
      if (peer == nullptr) return !lost_.links.contains(id) && !lost_.devices.contains(link.guid);
      const LinkRate rate = next_.find_port(id.first, id.second)->rate;
      return peer->guid != link.peer ||
             (rate.known() && rate.bytes_per_second() >= link.former_rate.bytes_per_second());
    });
  }

  const Topology& next_;
  const Topology& previous_;
  const Departures& known_;
  const Time now_;
  DepartureMaps lost_;
  std::map<Guid, const Device*> successors_;
};

template <class Entry, class IsDue>
void move_expired(std::vector<Entry>& kept, std::vector<Entry>& expired, IsDue is_due) {
  std::ranges::copy_if(kept, std::back_inserter(expired), is_due);
  std::erase_if(kept, is_due);
}

}  // namespace

Comparison compare_topologies(const Topology& next, const Topology& previous, const Departures& known) {
  return Comparer(next, previous, known).compare();
}

Departures merged(const Departures& first, const Departures& second) {
  DepartureMaps both;
  both.add(first);
  both.add(second);
  return both.finish();
}

std::optional<Expiry> expire(const Departures& departures, const Lifetimes& lifetimes, Time now) {
  const auto is_due = [&](NodeType type, Time since) {
    const std::optional<Duration> lifetime = type == NodeType::hca ? lifetimes.of_hosts : lifetimes.of_switches;
    return lifetime && now - since >= *lifetime;
  };
  // The hosts of a vanished switch are remembered with it, or nothing would tell that it hurts their jobs.
  const auto is_link_due = [&](const LostLink& link) {
    const VanishedDevice* own = link.peer.type == NodeType::hca ? departures.find_device(link.guid) : nullptr;
    return own != nullptr ? is_due(own->identity.type, own->since) : is_due(link.peer.type, link.since);
  };
  std::vector<Guid> awaited;
  for (const LostLink& link : departures.links) {
    if (link.peer.type == NodeType::hca && !is_link_due(link)) awaited.push_back(link.peer.guid);
  }
  std::ranges::sort(awaited);
  const auto is_device_due = [&](const VanishedDevice& device) {
    return is_due(device.identity.type, device.since) && !std::ranges::binary_search(awaited, device.identity.guid);
  };
  // The slower adapter is still there, so a day does not make it right.
  const auto is_rate_due = [&](const SlowedLink& link) { return is_due(NodeType::sw, link.since); };
  if (std::ranges::none_of(departures.links, is_link_due) && std::ranges::none_of(departures.devices, is_device_due) &&
      std::ranges::none_of(departures.slowed_links, is_rate_due))
    return std::nullopt;
  Expiry expiry{departures, {}};
  move_expired(expiry.kept.links, expiry.expired.links, is_link_due);
  move_expired(expiry.kept.devices, expiry.expired.devices, is_device_due);
  move_expired(expiry.kept.slowed_links, expiry.expired.slowed_links, is_rate_due);
  return expiry;
}

}  // namespace ibx::state
