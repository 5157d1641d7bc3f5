#include "infiniband_exporter/analysis/timeline/timeline.h"

#include <algorithm>

#include "infiniband_exporter/analysis/checks/changed_links.h"
#include "infiniband_exporter/analysis/timeline/device_events.h"
#include "infiniband_exporter/analysis/timeline/link_downs.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/links.h"

namespace ibx::analysis {
namespace {

using state::Link;
using state::LinkEnd;
using state::LinkHistory;
using state::PortRecord;
using state::World;

std::string ordinal(std::uint64_t number) {
  constexpr std::array<std::string_view, 4> kEndings{"th", "st", "nd", "rd"};
  return fmt::format("{}{}", number, kEndings[number / 10 % 10 == 1 || number % 10 > 3 ? 0 : number % 10]);
}

std::string times_today(const LinkHistory& link) {
  std::uint64_t count = 0;
  for (const auto& [hour, downs] : link.downs_by_hour) count += downs;
  return count > 1 ? fmt::format(" ({} time in 24 h)", ordinal(count)) : "";
}

// Those of a link that went down meanwhile count too: the record is to show what training hides from link_errors.
std::uint64_t errors_between(const PortRecord* earlier, const PortRecord* later) {
  if (earlier == nullptr || later == nullptr || earlier->trend.present != later->trend.present) return 0;
  return later->errors() - std::min(later->errors(), earlier->errors());
}

// What one update shows of a link.
struct LinkObservation {
  bool is_down = false;
  LinkRate rate{};
  const PortRecord* earlier = nullptr;  // Of the one end whose link-down counter is followed.
  const PortRecord* later = nullptr;
  bool state_is_fresh = false;  // Its state was read along with its counters, or after them.

  bool has_new_counters() const {
    return later != nullptr && (earlier == nullptr || later->trend.read_at != earlier->trend.read_at);
  }

  std::uint64_t counted_downs() const {
    const auto from = earlier != nullptr ? earlier->link_downs() : std::nullopt;
    const auto to = later != nullptr ? later->link_downs() : std::nullopt;
    return from && to > from ? *to - *from : 0;
  }
};

class EventFinder {
 public:
  EventFinder(const World& before, const World& after, state::History& history, std::vector<state::LinkNote>& notes)
      : before_(before), after_(after), history_(history), notes_(notes) {}

  std::vector<Event> events() {
    forget_old_downs();
    const bool has_fabric = after_.topology && !after_.topology_is_remembered;
    const state::LinkTable table(after_, has_fabric);
    if (has_fabric) {
      devices_.add_device_events();
      devices_.add_replacement_events();
      const bool is_same_topology = before_.topology == after_.topology;
      for (const Edge& edge : is_same_topology ? changed_edges(after_, history_) : edges_of(*after_.topology))
        add_link_events(table.row_of(edge));
      for (const Link& link : table.lost()) add_lost_link_events(link);
      devices_.add_master_event();
      devices_.add_cable_events();
    }
    if (after_.host != before_.host) {
      devices_.add_adapter_events();
      for (const Link& link : table.own()) add_own_link_events(link);
    }
    discount_forgotten_downs();
    discount_reboots(after_, history_, notes_);
    return std::move(events_);
  }

 private:
  void add(std::string_view type, Place place, const std::string& what) {
    events_.push_back(make_event(after_, type, std::move(place), what));
  }

  void note(const Place& place, state::LinkValues values) {
    notes_.push_back(state::make_link_note(after_, place, after_.time, std::move(values)));
  }

  void note_errors(const Link& link) {
    std::uint64_t errors = 0;
    for (const LinkEnd& end : link.ends) {
      const auto& record = after_.devices[end.index];
      const bool is_same_topology = before_.topology == after_.topology;
      if (!record ||
          (is_same_topology && before_.devices[end.index] && before_.devices[end.index]->revision == record->revision))
        continue;
      errors += errors_between(earlier_record(end.index, end.port->number), record->find_port(end.port->number));
    }
    if (errors > 0) note(link.place(), {.errors = errors});
  }

  void discount_forgotten_downs() {
    for (const auto& [places, until] : after_.transitions.forgotten) {
      for (auto& [key, link] : history_.links) {
        const Port* port = after_.topology ? after_.topology->find_port(key.guid, key.port.value_or(0)) : nullptr;
        const Place place = port != nullptr ? after_.place_at(*after_.topology->find(key.guid), *port)
                                            : Place{.guid = key.guid, .port = key.port, .device = key.device};
        if (places.touches(place)) discount_link_downs(link, until);
      }
    }
  }

  std::string reason_at(const Place& place) const {
    const std::string reason = after_.describe_down_reason(place, after_.time - state::kDownReasonSlack);
    return reason.empty() ? "" : ": " + reason;
  }

  // The store still knows of a cable at this port. While the memory is incomplete, it may.
  bool is_remembered(const Place::Key& key) const {
    if (!after_.topology || after_.memory_trouble) return true;
    const Port* port = after_.topology->find_port(key.guid, key.port.value_or(0));
    return (port != nullptr && port->has_peer()) ||
           after_.departures->find_link(key.guid, key.port.value_or(0)) != nullptr;
  }

  void forget_old_downs() {
    for (auto& [key, link] : history_.links) {
      std::erase_if(link.downs_by_hour, [&](const auto& entry) { return after_.time - entry.first >= 24h; });
      const Duration kept_for = std::max(after_.watch.repeat_window, 2 * after_.watch.window);
      std::erase_if(link.drops, [&](const state::DownCount& drop) { return after_.time - drop.to >= kept_for; });
    }
    std::erase_if(history_.links, [&](const auto& entry) {
      const LinkHistory& link = entry.second;
      const bool is_down = link.down_since && (!entry.first.device.empty() || is_remembered(entry.first));
      return link.downs_by_hour.empty() && link.drops.empty() && link.unreported_downs == 0 && !is_down;
    });
  }

  const PortRecord* earlier_record(DeviceIndex index, std::uint8_t port) const {
    if (before_.topology == after_.topology) return before_.find_port(index, port);
    const auto found = before_.topology ? before_.topology->find(after_.topology->devices[index].guid) : std::nullopt;
    return found ? before_.find_port(*found, port) : nullptr;
  }

  LinkObservation observe(DeviceIndex index, std::uint8_t port, bool is_down, LinkRate rate) const {
    const PortRecord* later = after_.find_port(index, port);
    // An adapter that answers has its link.
    const bool is_fresh = later == nullptr || later->state_fits_counters ||
                          after_.topology->seen_at(index, port) > later->trend.read_at ||
                          !after_.topology->devices[index].is_switch();
    return {is_down, rate, earlier_record(index, port), later, is_fresh};
  }

  void add_link_events(const Link& link) {
    note_errors(link);  // Each shard notes those of its own ends.
    const auto& [near, far] = link.ends;
    const Topology& topology = *after_.topology;
    if (!after_.watch.shard.owns(topology.devices[near.index])) return;
    const LinkEnd& followed = after_.follows(topology.devices[near.index]) ? near : far;
    const bool cuts_us_off = after_.local && after_.local->state == PortState::down && !far.is_switch() &&
                             (topology.local_device == far.index || topology.local_device == near.index);
    const LinkObservation seen = observe(followed.index, followed.number, cuts_us_off || link.is_down(), link.rate);
    const auto known = history_.links.find(link.key());
    const bool was_down = known != history_.links.end() && known->second.down_since;
    if (known != history_.links.end() || seen.is_down || seen.counted_downs() > 0) follow(link.place(), seen);
    if (!was_down && !seen.is_down && before_.topology && before_.topology != after_.topology)
      compare_with_earlier(link);
  }

  void compare_with_earlier(const Link& link) {
    const auto& [near, far] = link.ends;
    const Port* earlier = before_.topology->find_port(near.guid(), near.number);
    const Device* peer =
        earlier != nullptr && earlier->has_peer() ? &before_.topology->devices[earlier->peer] : nullptr;
    if (peer != nullptr && peer->guid == far.guid() && earlier->peer_port == far.number) {
      if (earlier->rate != link.rate) add_rate_event(link.place(), earlier->rate, link.rate);
    } else if (peer != nullptr) {
      add(event_type::kLinkUp, link.place(),
          fmt::format("is a new link; the port led to {}", place_of(*peer, earlier->peer_port).brief()));
    } else if (before_.departures->find_link(near.guid(), near.number) == nullptr) {
      const Port* moved = before_.topology->find_port(far.guid(), far.number);
      add(event_type::kLinkUp, link.place(),
          moved == nullptr || !moved->has_peer()
              ? "is a new link"
              : "is a new link; its cable was at " +
                    place_of(before_.topology->devices[moved->peer], moved->peer_port).brief());
    }
  }

  void add_rate_event(const Place& place, LinkRate from, LinkRate to) {
    if (from.known() && to.known() && from != to)
      add(event_type::kLinkRateChanged, place,
          fmt::format("runs at {}, and ran at {}", to_string(to), to_string(from)));
  }

  void add_lost_link_events(const Link& link) {
    if (!after_.watch.shard.owns(link.near().guid())) return;
    const LinkEnd& left = link.near().is_in_topology() ? link.near() : link.far();
    const Place place = link.place();
    const Port* earlier = before_.topology ? before_.topology->find_port(left.guid(), left.number) : nullptr;
    const LinkObservation seen =
        observe(left.index, left.number, /*is_down=*/true, earlier != nullptr ? earlier->rate : LinkRate{});
    // A link that is up again counts as down until its peer is known. Its counter may have news before that.
    const auto known = history_.links.find(place.key());
    const bool has_news = seen.counted_downs() > 0 && known != history_.links.end() && known->second.down_since;
    if (has_news || after_.state_of(left.index, *left.port) == PortState::down) follow(place, seen);
  }

  // A link-down can show in the port's state, in its counter, or in both and in either order. It is reported once.
  void follow(const Place& place, const LinkObservation& seen) {
    LinkHistory& link = history_.links[place.key()];
    std::uint64_t downs = seen.counted_downs();
    if (downs > 0 && std::exchange(link.awaits_count, false)) --downs;
    const bool is_uncounted = seen.is_down && !link.down_since && link.unreported_downs + downs == 0;
    if (downs > 0 || is_uncounted) {
      add_link_downs(link, is_uncounted ? after_.time : seen.earlier->trend.read_at, after_.time,
                     is_uncounted ? 1 : downs);
      note(place, {.downs = link.drops.back().count});
    }
    if (const Guid peer = std::exchange(link.peer, place.peer_guid); peer != 0 && peer != place.peer_guid)
      discount_link_downs(link);
    constexpr Duration kShortestReboot = 45s;
    if (seen.is_down && link.down_since && after_.time - *link.down_since >= kShortestReboot && !link.drops.empty())
      link.drops.back().was_long = true;
    if (downs > 0) {
      if (link.unreported_downs == 0) link.unreported_since = seen.earlier->trend.read_at;
      link.unreported_downs += downs;
      link.unreported_until = seen.later->trend.read_at;
    }
    const auto count = [&](std::uint64_t number) {
      if (number > 0) link.downs_by_hour[std::chrono::floor<std::chrono::hours>(after_.time)] += number;
      link.unreported_downs = 0;
    };
    if (seen.is_down && !link.down_since) {
      link.down_since = after_.time;
      link.rate = seen.rate;
      link.awaits_count = link.unreported_downs == 0;
      count(std::max<std::uint64_t>(link.unreported_downs, 1));
      add(event_type::kLinkDown, place, "went down" + times_today(link) + reason_at(place));
    } else if (!seen.is_down && link.down_since) {
      count(link.unreported_downs);
      const Duration outage = after_.time - *std::exchange(link.down_since, std::nullopt);
      add(event_type::kLinkUp, place,
          fmt::format("went down, and was up {} later{}", spell_duration(outage), times_today(link)));
      add_rate_event(place, link.rate, seen.rate);
    } else if (link.unreported_downs > 0 && (seen.is_down || seen.state_is_fresh)) {
      const std::string often = link.unreported_downs > 1 ? fmt::format(" {} times", link.unreported_downs) : "";
      count(link.unreported_downs);
      add(event_type::kLinkBounced, place,
          fmt::format("went down{}{} within {}{}{}", often, seen.is_down ? " again" : ", and was up again",
                      spell_duration(link.unreported_until - link.unreported_since), times_today(link),
                      reason_at(place)));
    }
    // A device that returns brings its last counters along, and those are from before the link went down.
    if (!seen.is_down && seen.has_new_counters() &&
        (link.drops.empty() || seen.later->trend.read_at >= link.drops.back().to))
      link.awaits_count = false;
  }

  // On Ethernet it is mostly the interface that counts. A bond's members have nothing else.
  static LinkObservation observe_own_port(const Link& link, const state::LocalPortRecord& known) {
    const state::OwnPort& own = link.own();
    const bool is_down = !own.has_link();
    const LinkObservation of_port{is_down, {}, &known.link, &own.record->link, true};
    const std::map<std::string, PortRecord>& wires = own.record->wires;
    if (wires.empty() || (own.member == nullptr && own.port->bond)) return of_port;
    const std::string& netdev = own.member != nullptr ? *own.member : wires.begin()->first;
    if (!known.wires.contains(netdev) || !wires.contains(netdev)) return of_port;
    const LinkObservation of_wire{is_down, {}, &known.wires.at(netdev), &wires.at(netdev), true};
    const bool counts_more = wires.at(netdev).link_downs() && of_wire.counted_downs() >= of_port.counted_downs();
    return own.member != nullptr || counts_more ? of_wire : of_port;
  }

  void add_own_link_events(const Link& link) {
    const state::OwnPort& own = link.own();
    const state::AdapterRecord* earlier = before_.host->find_adapter(own.adapter->name);
    const state::LocalPortRecord* known = earlier != nullptr ? earlier->find_port(own.record->number) : nullptr;
    if (known == nullptr) return;
    if (own.cable != nullptr) devices_.add_own_cable_event(own);
    const bool comes_and_goes =
        own.record->role == host::Role::virtual_port && !own.record->is_needed;  // With its pods.
    if (!known->active_at || own.port == nullptr || !own.port->state || comes_and_goes) return;
    if (own.member != nullptr && (own.port->state == host::Port::kDown || !known->wires.contains(*own.member) ||
                                  !own.record->wires.contains(*own.member)))
      return;

    const LinkObservation seen = observe_own_port(link, *known);
    const Place place = own.place();
    const bool is_swept = link.is_on_fabric() && (link.near().own ? link.near() : link.far()).counters[0] != nullptr;
    if (const std::uint64_t errors = errors_between(seen.earlier, seen.later); errors > 0 && !is_swept)
      note(link.place(), {.errors = errors});
    if (!seen.is_down && seen.counted_downs() == 0 && !history_.links.contains(place.key())) return;
    const std::size_t event_count = events_.size();
    const std::size_t note_count = notes_.size();
    follow(place, seen);
    // The fabric's side reports this link. The port keeps its own history, for a node check that reads no fabric.
    if (link.is_on_fabric() && after_.watch.shard.owns(link.near().guid()) && after_.agenda.switches.has(Group::base)) {
      events_.resize(event_count);
      notes_.resize(note_count);
    }
  }

  const World& before_;
  const World& after_;
  state::History& history_;
  std::vector<state::LinkNote>& notes_;
  std::vector<Event> events_;
  DeviceEvents devices_{before_, after_, history_, events_};
};

}  // namespace

std::vector<Event> events_between(const World& before, const World& after, state::History& history,
                                  std::vector<state::LinkNote>& notes) {
  return EventFinder(before, after, history, notes).events();
}

}  // namespace ibx::analysis
