#include "infiniband_exporter/analysis/falls.h"

namespace ibx::analysis {
namespace {

using state::Fall;

// Firmware, boot loader and driver can each take the link down once more.
constexpr std::uint64_t kMostDownsOfAReboot = 4;
// Falls that are closer together belong to one reboot, or to a link that keeps falling.
constexpr Duration kLongestBootStage = 10min;
constexpr Duration kTogether = 2min;

// A link's latest falls, without a calm stretch between them.
struct Episode {
  explicit Episode(std::span<Fall> all) {
    std::size_t first = all.size() - 1;
    while (first > 0 && all[first].to - all[first - 1].to <= kLongestBootStage) --first;
    falls = all.subspan(first);
    for (const Fall& fall : falls) {
      count += fall.count;
      excused += fall.excused;
      largest = std::max(largest, fall.count);
      was_long = was_long || fall.was_long;
    }
    hours = std::max<std::uint64_t>(1, (falls.back().to - falls.front().from) / 1h);
  }

  // More than two reboots an hour are a fault, whatever causes them.
  bool may_be_reboots() const { return count <= 2 * kMostDownsOfAReboot * hours; }
  bool has_no_burst() const { return largest <= kMostDownsOfAReboot * hours; }

  std::span<Fall> falls;
  std::uint64_t count = 0;
  std::uint64_t excused = 0;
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
    const unsigned restarts = own_restarts == 0                            ? peer_restarts
                              : peer_restarts == 0 && place.peer_is_switch ? own_restarts
                                                                           : 0;
    const std::uint64_t by_counters = restarts * kMostDownsOfAReboot;
    if (!episode.may_be_reboots()) return by_counters;
    const bool has_switch_rebooted = took_its_links_down(place.guid, episode) ||
                                     (place.peer_is_switch && took_its_links_down(place.peer_guid, episode));
    if (has_switch_rebooted && episode.has_no_burst()) return episode.count;
    if (place.peer_is_switch) return by_counters;
    const bool is_with_its_rack = count_fallen_hosts(place.guid, episode) >= 3;
    return std::max(by_counters, explain_by_host(other_links_of_host(place), episode, is_with_its_rack));
  }

  std::uint64_t explain_on_host(const Place& place, const Episode& episode) const {
    std::vector<Place::Key> others;
    for (const state::AdapterRecord& adapter : world_.host->adapters) {
      for (const state::LocalPortRecord& port : adapter.ports) {
        const Place::Key key{0, port.number, adapter.name};
        if (key == place.key() && was_counted_across_a_boot(port, episode.falls.back())) return episode.count;
        if (key != place.key() && port.is_vital && port.active_at) others.push_back(key);
      }
    }
    return episode.may_be_reboots() ? explain_by_host(others, episode, /*is_with_its_rack=*/false) : 0;
  }

 private:
  // After a reboot or a reload of the driver, the store keeps no rise of that port's counters.
  bool was_counted_across_a_boot(const state::LocalPortRecord& port, const Fall& fall) const {
    const auto has_risen = [](const state::PortRecord& record) {
      return record.trend.amount_within(state::kDownSlot, kLongestDuration) > 0;
    };
    return fall.to == world_.time && fall.from != fall.to && !has_risen(port.link) &&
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
    for (const Fall& fall : link->second.falls)
      downs += fall.to >= episode.falls.front().to - kTogether && fall.to <= episode.falls.back().to + kTogether
                   ? fall.count
                   : 0;
    return downs;
  }

  unsigned restarts_at(Guid guid, unsigned port) const {
    const auto index = world_.topology->find(guid);
    const state::PortRecord* record = index ? world_.find_port(*index, port) : nullptr;
    return record != nullptr ? record->trend.resets(state::kDataSlot) : 0;
  }

  // It has vanished, or all its links to other switches fell, of which it has several.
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

  std::size_t count_fallen_hosts(Guid guid, const Episode& episode) const {
    const DeviceIndex index = *world_.topology->find(guid);
    return std::ranges::count_if(world_.topology->devices[index].ports, [&](const Port& port) {
      return downs_during({guid, port.number}, episode) > 0 && !world_.place_at(index, port).peer_is_switch;
    });
  }

  // Those whose falls this process would see.
  std::vector<Place::Key> other_links_of_host(const Place& place) {
    if (!host_links_) {
      host_links_.emplace();
      const auto add = [&](const Identity& adapter, Guid guid, unsigned port) {
        if (adapter.is_host() && !adapter.host_name().empty() && !adapter.has_namesake && world_.watch.shard.owns(guid))
          host_links_->emplace(adapter.host_name(), Place::Key{guid, port});
      };
      for (const auto& [near, far] : links_of(*world_.topology)) add(*far.device, near.device->guid, near.port->number);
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

void add_fall(state::LinkHistory& link, Time from, Time to, std::uint64_t count) {
  constexpr std::size_t kMostFalls = 48;
  std::vector<Fall>& falls = link.falls;
  falls.push_back({from, to, count});
  if (falls.size() <= kMostFalls) return;
  falls[1] = {falls[0].from, falls[1].to, falls[0].count + falls[1].count, falls[0].excused + falls[1].excused};
  falls.erase(falls.begin());
}

void excuse_falls(state::LinkHistory& link, Time until) {
  for (Fall& fall : link.falls) fall.excused = fall.from <= until ? fall.count : fall.excused;
}

void excuse_reboots(const state::World& world, state::History& history, std::vector<state::LinkNote>& notes) {
  RebootFinder finder(world, history);
  for (auto& [key, link] : history.links) {
    if (link.falls.empty() || world.time - link.falls.back().to > kLongestBootStage) continue;
    const Episode episode(link.falls);
    const auto place = episode.excused < episode.count ? place_of_key(world, key) : std::nullopt;
    if (!place) continue;
    const std::uint64_t explained =
        place->is_local() ? finder.explain_on_host(*place, episode) : finder.explain_on_fabric(*place, episode);
    std::uint64_t rest = explained - std::min(explained, episode.excused);
    for (Fall& fall : episode.falls) {
      const std::uint64_t more = std::min(rest, fall.unexcused());
      if (more == 0) continue;
      fall.excused += more;
      rest -= more;
      notes.push_back(state::make_link_note(world, *place, fall.to, {.reboot_downs = more}));
    }
  }
}

FallCount count_falls(const state::History& history, const Place::Key& link, Time now, Duration span) {
  FallCount count;
  const auto found = history.links.find(link);
  if (found == history.links.end()) return count;
  for (const Fall& fall : found->second.falls) {
    if (now - fall.to >= span) continue;
    const double share = to_seconds(span) / to_seconds(std::max(span, fall.to - fall.from));
    if (count.unexcused == 0) count.first = fall.to;
    count.unexcused += static_cast<std::uint64_t>(static_cast<double>(fall.unexcused()) * share);
    count.excused += fall.excused;
  }
  return count;
}

}  // namespace ibx::analysis
