#include "infiniband_exporter/analysis/timeline/link_downs.h"

#include "infiniband_exporter/state/links.h"

namespace ibx::analysis {
namespace {

using state::DownCount;

// Firmware, boot loader and driver can each take the link down once more.
constexpr std::uint64_t kMostDownsOfAReboot = 4;
// Link-downs that are closer together belong to one reboot, or to a link that keeps going down.
constexpr Duration kLongestBootStage = 10min;
constexpr Duration kTogether = 2min;

// A link's latest link-downs, without a quiet stretch between them.
struct Episode {
  explicit Episode(std::span<DownCount> all) {
    std::size_t first = all.size() - 1;
    while (first > 0 && all[first].to - all[first - 1].to <= kLongestBootStage) --first;
    drops = all.subspan(first);
    for (const DownCount& drop : drops) {
      count += drop.count;
      discounted += drop.discounted;
      largest = std::max(largest, drop.count);
      was_long = was_long || drop.was_long;
    }
    hours = std::max<std::uint64_t>(1, (drops.back().to - drops.front().from) / 1h);
  }

  // More than two reboots an hour are a fault, whatever causes them.
  bool may_be_reboots() const { return count <= 2 * kMostDownsOfAReboot * hours; }
  bool has_no_burst() const { return largest <= kMostDownsOfAReboot * hours; }

  std::span<DownCount> drops;
  std::uint64_t count = 0;
  std::uint64_t discounted = 0;
  std::uint64_t largest = 0;
  std::uint64_t hours = 1;
  bool was_long = false;
};

class RebootFinder {
 public:
  RebootFinder(const state::World& world, const state::History& history) : world_(world), history_(history) {}

  // These two return how many downs of the episode reboots account for.
  std::uint64_t explain_on_fabric(const Place& place, const Episode& episode) {
    const unsigned own_restarts = restarts_at(place.guid, *place.port);
    const unsigned peer_restarts = restarts_at(place.peer_guid, place.peer_port.value_or(0));
    // If the counters of both ends began anew, someone has reset them.
    unsigned restarts = 0;
    if (own_restarts == 0) restarts = peer_restarts;
    if (peer_restarts == 0 && place.peer_is_switch) restarts = own_restarts;
    const std::uint64_t by_counters = restarts * kMostDownsOfAReboot;
    if (!episode.may_be_reboots()) return by_counters;
    const bool has_switch_rebooted = took_its_links_down(place.guid, episode) ||
                                     (place.peer_is_switch && took_its_links_down(place.peer_guid, episode));
    if (has_switch_rebooted && episode.has_no_burst()) return episode.count;
    if (place.peer_is_switch) return by_counters;
    const bool is_with_its_rack = count_hosts_gone_down(place.guid, episode) >= 3;
    return std::max(by_counters, explain_by_host(other_links_of_host(place), episode, is_with_its_rack));
  }

  std::uint64_t explain_on_host(const Place& place, const Episode& episode) const {
    std::vector<Place::Key> others;
    for (const state::AdapterRecord& adapter : world_.host->adapters) {
      for (const state::LocalPortRecord& port : adapter.ports) {
        const Place::Key key{0, port.number, adapter.name};
        if (key == place.key() && was_counted_across_a_boot(port, episode.drops.back())) return episode.count;
        if (key != place.key() && port.is_needed && port.active_at) others.push_back(key);
      }
    }
    return episode.may_be_reboots() ? explain_by_host(others, episode, /*is_with_its_rack=*/false) : 0;
  }

 private:
  // After a reboot or a reload of the driver, the store keeps no rise of that port's counters.
  bool was_counted_across_a_boot(const state::LocalPortRecord& port, const DownCount& drop) const {
    const auto has_risen = [](const state::PortRecord& record) {
      return record.trend.amount_within(state::kDownSlot, kLongestDuration) > 0;
    };
    return drop.to == world_.time && drop.from != drop.to && !has_risen(port.link) &&
           std::ranges::none_of(port.wires, [&](const auto& wire) { return has_risen(wire.second); });
  }

  // A cable cannot take the other links of its host down. Without others, only a long outage or its neighbours can
  // tell.
  std::uint64_t explain_by_host(const std::vector<Place::Key>& others, const Episode& episode,
                                bool is_with_its_rack) const {
    std::optional<std::uint64_t> fewest;
    for (const Place::Key& other : others) {
      const std::uint64_t downs = downs_during(other, episode);
      if (downs > 0 || !is_down(other)) fewest = std::min(downs, fewest.value_or(downs));
    }
    if (fewest) return *fewest > 0 ? std::max(*fewest, kMostDownsOfAReboot * episode.hours) : 0;
    return (episode.was_long || is_with_its_rack) && episode.has_no_burst() ? episode.count : 0;
  }

  bool is_down(const Place::Key& key) const {
    const auto link = history_.links.find(key);
    return link != history_.links.end() && link->second.down_since;
  }

  std::uint64_t downs_during(const Place::Key& key, const Episode& episode) const {
    const auto link = history_.links.find(key);
    if (link == history_.links.end()) return 0;
    std::uint64_t downs = 0;
    for (const DownCount& drop : link->second.drops)
      downs += drop.to >= episode.drops.front().to - kTogether && drop.to <= episode.drops.back().to + kTogether
                   ? drop.count
                   : 0;
    return downs;
  }

  unsigned restarts_at(Guid guid, unsigned port) const {
    const auto index = world_.topology->find(guid);
    const state::PortRecord* record = index ? world_.find_port(*index, port) : nullptr;
    return record != nullptr ? record->trend.resets(state::kDataSlot) : 0;
  }

  // It has vanished, or all its links to other switches went down, of which it has several.
  bool took_its_links_down(Guid guid, const Episode& episode) const {
    const auto index = world_.topology->find(guid);
    if (!index) return true;
    unsigned links = 0;
    for (const Port& port : world_.topology->devices[*index].ports) {
      const Place place = world_.place_at(*index, port);
      if (!place.peer_is_switch) continue;
      if (downs_during(place.key(), episode) + downs_during(place.far_end().key(), episode) > 0) {
        ++links;
      } else if (port.has_peer()) {
        return false;
      }
    }
    return links >= 2;
  }

  std::size_t count_hosts_gone_down(Guid guid, const Episode& episode) const {
    const DeviceIndex index = *world_.topology->find(guid);
    return std::ranges::count_if(world_.topology->devices[index].ports, [&](const Port& port) {
      return downs_during({guid, port.number}, episode) > 0 && !world_.place_at(index, port).peer_is_switch;
    });
  }

  // Those whose link-downs this process would see.
  std::vector<Place::Key> other_links_of_host(const Place& place) {
    if (!host_links_) {
      host_links_.emplace();
      const auto add = [&](const Identity& adapter, Guid guid, unsigned port) {
        if (adapter.is_host() && !adapter.host_name().empty() && !adapter.has_namesake && world_.watch.shard.owns(guid))
          host_links_->emplace(adapter.host_name(), Place::Key{guid, port});
      };
      for (const auto& [near, far] : edges_of(*world_.topology)) add(*far.device, near.device->guid, near.port->number);
      for (const LostLink& lost : world_.departures->links) add(lost.peer, lost.guid, lost.port);
    }
    std::vector<Place::Key> others;
    const Identity adapter{.name = place.peer};
    for (auto [link, end] = host_links_->equal_range(adapter.host_name()); link != end; ++link) {
      if (link->second != place.key()) others.push_back(link->second);
    }
    return others;
  }

  const state::World& world_;
  const state::History& history_;
  std::optional<std::multimap<std::string_view, Place::Key>> host_links_;
};

std::optional<Place> place_of_key(const state::World& world, const Place::Key& key) {
  if (!key.device.empty()) return Place{.port = key.port, .device = key.device};
  const Port* port = world.topology ? world.topology->find_port(key.guid, key.port.value_or(0)) : nullptr;
  return port != nullptr ? std::optional(world.place_at(*world.topology->find(key.guid), *port)) : std::nullopt;
}

}  // namespace

void add_link_downs(state::LinkHistory& link, Time from, Time to, std::uint64_t count) {
  constexpr std::size_t kMostDownCounts = 48;
  std::vector<DownCount>& drops = link.drops;
  drops.push_back({from, to, count});
  if (drops.size() <= kMostDownCounts) return;
  drops[1] = {drops[0].from, drops[1].to, drops[0].count + drops[1].count, drops[0].discounted + drops[1].discounted};
  drops.erase(drops.begin());
}

void discount_link_downs(state::LinkHistory& link, Time until) {
  for (DownCount& drop : link.drops) drop.discounted = drop.from <= until ? drop.count : drop.discounted;
}

void discount_reboots(const state::World& world, state::History& history, std::vector<state::LinkNote>& notes) {
  RebootFinder finder(world, history);
  for (auto& [key, link] : history.links) {
    if (link.drops.empty() || world.time - link.drops.back().to > kLongestBootStage) continue;
    const Episode episode(link.drops);
    const auto place = episode.discounted < episode.count ? place_of_key(world, key) : std::nullopt;
    if (!place) continue;
    const std::uint64_t explained =
        place->is_local() ? finder.explain_on_host(*place, episode) : finder.explain_on_fabric(*place, episode);
    std::uint64_t rest = explained - std::min(explained, episode.discounted);
    for (DownCount& drop : episode.drops) {
      const std::uint64_t more = std::min(rest, drop.undiscounted());
      if (more == 0) continue;
      drop.discounted += more;
      rest -= more;
      notes.push_back(state::make_link_note(world, *place, drop.to, {.reboot_downs = more}));
    }
  }
}

DownTotals count_link_downs(const state::History& history, const Place::Key& link, Time now, Duration span) {
  DownTotals count;
  const auto found = history.links.find(link);
  if (found == history.links.end()) return count;
  for (const DownCount& drop : found->second.drops) {
    if (now - drop.to >= span) continue;
    const double share = to_seconds(span) / to_seconds(std::max(span, drop.to - drop.from));
    if (count.undiscounted == 0) count.first = drop.to;
    count.undiscounted += static_cast<std::uint64_t>(static_cast<double>(drop.undiscounted()) * share);
    count.discounted += drop.discounted;
  }
  return count;
}

}  // namespace ibx::analysis
