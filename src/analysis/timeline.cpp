#include "infiniband_exporter/analysis/timeline.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

using state::LinkHistory;
using state::PortRecord;
using state::World;

std::string spaced(Duration duration) {
  return duration < 1min ? fmt::format("{} s", std::max<std::int64_t>(
                                                   1, std::chrono::round<std::chrono::seconds>(duration).count()))
                         : format_duration(duration);
}

std::string ordinal(std::uint64_t number) {
  constexpr std::array<std::string_view, 4> kEndings{"th", "st", "nd", "rd"};
  return fmt::format("{}{}", number, kEndings[number / 10 % 10 == 1 || number % 10 > 3 ? 0 : number % 10]);
}

std::string times_today(const LinkHistory& link) {
  std::uint64_t count = 0;
  for (const auto& [hour, downs] : link.downs_by_hour) count += downs;
  return count > 1 ? fmt::format(" ({} time in 24 h)", ordinal(count)) : "";
}

// What one update shows of a link.
struct Sighting {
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

class Chronicle {
 public:
  Chronicle(const World& before, const World& after, state::History& history)
      : before_(before), after_(after), history_(history) {}

  std::vector<Event> tell() {
    forget_old_downs();
    if (after_.topology && !after_.topology_is_remembered) {
      tell_devices();
      for (const Link& link : links_of(*after_.topology)) tell_link(link);
      for (const LostLink& lost : after_.departures->links) tell_lost_link(lost);
      tell_masters();
      tell_cables();
    }
    if (after_.host != before_.host) tell_host();
    return std::move(events_);
  }

 private:
  void add(std::string_view type, Place place, const std::string& what) {
    std::string summary = fmt::format("{} {}", place.brief(), what);
    events_.push_back({after_.wall_time, std::string(type), "", std::move(place), std::move(summary)});
  }

  WallTime wall(Time time) const {
    return after_.wall_time - std::chrono::floor<WallTime::duration>(after_.time - time);
  }

  std::string reason_at(const Place& place) const {
    const std::string reason = after_.describe_fall(place, after_.time - state::kFallSlack);
    return reason.empty() ? "" : ": " + reason;
  }

  void forget_old_downs() {
    for (auto& [key, link] : history_.links) {
      std::erase_if(link.downs_by_hour, [&](const auto& entry) { return after_.wall_time - entry.first >= 24h; });
    }
    std::erase_if(history_.links, [&](const auto& entry) {
      const LinkHistory& link = entry.second;
      const bool is_down = link.down_since && (!entry.first.device.empty() ||
                                               after_.wall_time - *link.down_since < after_.watch.forget_after + 1h);
      return link.downs_by_hour.empty() && link.untold_downs == 0 && !is_down;
    });
  }

  void tell_devices() {
    if (after_.departures == before_.departures) return;
    for (const bool switches : {true, false}) {
      const auto is_told = [&](const Identity& device) {
        return device.is_switch() == switches && after_.watch.shard.owns(device.guid);
      };
      for (const auto& [device, since] : after_.departures->devices) {
        if (is_told(device) && before_.departures->find_device(device.guid) == nullptr)
          add(event_type::kDeviceVanished, place_of(device), "vanished from the fabric");
      }
      for (const auto& [device, since] : before_.departures->devices) {
        if (is_told(device) && after_.topology->find(device.guid))
          add(event_type::kDeviceReturned, place_of(device), "is back after " + spaced(after_.time - since));
      }
    }
  }

  const PortRecord* earlier_record(DeviceIndex index, std::uint8_t port) const {
    if (before_.topology == after_.topology) return before_.find_port(index, port);
    const auto found = before_.topology ? before_.topology->find(after_.topology->devices[index].guid) : std::nullopt;
    return found ? before_.find_port(*found, port) : nullptr;
  }

  Sighting sight(DeviceIndex index, std::uint8_t port, bool is_down, LinkRate rate) const {
    const PortRecord* later = after_.find_port(index, port);
    // An adapter that answers has its link.
    const bool is_fresh = later == nullptr || later->state_fits_counters ||
                          after_.topology->seen_at(index, port) > later->trend.read_at ||
                          !after_.topology->devices[index].is_switch();
    return {is_down, rate, earlier_record(index, port), later, is_fresh};
  }

  void tell_link(const Link& link) {
    if (!after_.watch.shard.owns(*link.near.device)) return;
    const End& witness = after_.follows(*link.near.device) ? link.near : link.far;
    const bool cuts_us_off =
        after_.local && after_.local->state == PortState::down && !link.far.device->is_switch() &&
        (after_.topology->local_device == link.far.index || after_.topology->local_device == link.near.index);
    const Sighting sighting =
        sight(witness.index, witness.port->number, cuts_us_off || after_.is_down(link), link.near.port->rate);
    const Place::Key key{link.near.device->guid, link.near.port->number};
    const auto known = history_.links.find(key);
    const bool was_down = known != history_.links.end() && known->second.down_since;
    if (known != history_.links.end() || sighting.is_down || sighting.counted_downs() > 0)
      follow(place_of(link), sighting);
    if (!was_down && !sighting.is_down && before_.topology && before_.topology != after_.topology)
      compare_with_earlier(link);
  }

  void compare_with_earlier(const Link& link) {
    const Port* earlier = before_.topology->find_port(link.near.device->guid, link.near.port->number);
    const Device* peer =
        earlier != nullptr && earlier->has_peer() ? &before_.topology->devices[earlier->peer] : nullptr;
    if (peer != nullptr && peer->guid == link.far.device->guid && earlier->peer_port == link.far.port->number) {
      tell_rate(place_of(link), earlier->rate, link.near.port->rate);
    } else if (peer != nullptr) {
      add(event_type::kLinkUp, place_of(link),
          fmt::format("is a new link; the port led to {}", place_of(*peer, earlier->peer_port).brief()));
    } else if (before_.departures->find_link(link.near.device->guid, link.near.port->number) == nullptr) {
      add(event_type::kLinkUp, place_of(link), "is a new link");
    }
  }

  void tell_rate(const Place& place, LinkRate from, LinkRate to) {
    if (from.known() && to.known() && from != to)
      add(event_type::kLinkRateChanged, place,
          fmt::format("runs at {}, and ran at {}", to_string(to), to_string(from)));
  }

  void tell_lost_link(const LostLink& lost) {
    const auto index = after_.topology->find(lost.guid);
    const Port* port = after_.topology->find_port(lost.guid, lost.port);
    if (port == nullptr || after_.state_of(*index, *port) != PortState::down ||
        after_.departures->is_filed_at_peer(lost, *after_.topology))
      return;
    const Device& device = after_.topology->devices[*index];
    const bool is_filed_here = !lost.peer.is_switch() || (device.is_switch() && lost.guid <= lost.peer.guid);
    const Place place = is_filed_here ? place_of(device, lost.port, &lost.peer, lost.peer_port)
                                      : place_of(lost.peer, lost.peer_port, &device, lost.port);
    const Port* earlier = before_.topology ? before_.topology->find_port(lost.guid, lost.port) : nullptr;
    if (after_.watch.shard.owns(place.guid))
      follow(place, sight(*index, lost.port, /*is_down=*/true, earlier != nullptr ? earlier->rate : LinkRate{}));
  }

  // A fall can show in the port's state, in its counter, or in both and in either order. It is told once.
  void follow(const Place& place, const Sighting& sighting) {
    LinkHistory& link = history_.links[place.key()];
    std::uint64_t downs = sighting.counted_downs();
    if (downs > 0 && std::exchange(link.awaits_count, false)) --downs;
    if (downs > 0) {
      if (link.untold_downs == 0) link.untold_since = wall(sighting.earlier->trend.read_at);
      link.untold_downs += downs;
      link.untold_until = wall(sighting.later->trend.read_at);
    }
    const auto count = [&](std::uint64_t number) {
      if (number > 0) link.downs_by_hour[std::chrono::floor<std::chrono::hours>(after_.wall_time)] += number;
      link.untold_downs = 0;
    };
    if (sighting.is_down && !link.down_since) {
      link.down_since = after_.wall_time;
      link.rate = sighting.rate;
      link.awaits_count = link.untold_downs == 0;
      count(std::max<std::uint64_t>(link.untold_downs, 1));
      add(event_type::kLinkDown, place, "went down" + times_today(link) + reason_at(place));
    } else if (!sighting.is_down && link.down_since) {
      count(link.untold_downs);
      const Duration outage = after_.wall_time - *std::exchange(link.down_since, std::nullopt);
      add(event_type::kLinkUp, place,
          fmt::format("went down, and was up {} later{}", spaced(outage), times_today(link)));
      tell_rate(place, link.rate, sighting.rate);
    } else if (link.untold_downs > 0 && (sighting.is_down || sighting.state_is_fresh)) {
      const std::string often = link.untold_downs > 1 ? fmt::format(" {} times", link.untold_downs) : "";
      count(link.untold_downs);
      add(event_type::kLinkBounced, place,
          fmt::format("went down{}{} within {}{}{}", often, sighting.is_down ? " again" : ", and was up again",
                      spaced(link.untold_until - link.untold_since), times_today(link), reason_at(place)));
    }
    if (!sighting.is_down && sighting.has_new_counters()) link.awaits_count = false;
  }

  void tell_cables() {
    for (const auto& [guid, record] : after_.physical) {
      const state::PhysicalRecord* earlier = before_.find_physical(guid);
      const auto index = after_.topology->find(guid);
      if (earlier == nullptr || earlier->revision == record->revision || !index) continue;
      for (const state::ModuleRecord& module : record->modules) {
        const std::string was = before_.serial_number_at({guid, module.number});
        if (!was.empty() && was != module.last_serial_number) tell_cable(*index, module, was);
      }
    }
  }

  // Both ends of a cable tell its number, and the first to do so makes the event.
  void tell_cable(DeviceIndex index, const state::ModuleRecord& module, const std::string& was) {
    const Device& device = after_.topology->devices[index];
    const Port* port = device.find_port(module.number);
    const LostLink* lost = after_.departures->find_link(device.guid, module.number);  // It may not be up yet.
    const bool is_linked = port != nullptr && port->has_peer();
    const Identity* peer = is_linked ? &after_.topology->devices[port->peer] : lost != nullptr ? &lost->peer : nullptr;
    const unsigned peer_port = is_linked ? port->peer_port : lost != nullptr ? lost->peer_port : 0;
    const Place place = place_of(device, module.number, peer, peer_port);
    const Place far_end{place.peer_guid, place.peer_port};
    const bool is_filed_at_peer =
        peer != nullptr && peer->is_switch() && (!device.is_switch() || peer->guid < device.guid);
    if ((is_filed_at_peer ? after_ : before_).serial_number_at(far_end) == module.last_serial_number) return;
    add(event_type::kCableChanged, is_filed_at_peer ? place_of(*peer, peer_port, &device, module.number) : place,
        fmt::format("has the cable {} at {}, and had {}", module.last_serial_number,
                    place_of(device, module.number).brief(), was));
  }

  void tell_masters() {
    if (!after_.managers.complete) return;
    std::vector<Identity> masters;
    for (const Guid guid : after_.managers.masters()) {
      const auto index = after_.topology->find(guid);
      masters.push_back(index ? Identity(after_.topology->devices[*index]) : Identity{.guid = guid});
    }
    const auto earlier = std::exchange(history_.masters, masters);
    if (!earlier || std::ranges::equal(*earlier, masters, {}, &Identity::guid, &Identity::guid)) return;
    const auto names_of = [](const std::vector<Identity>& list) {
      std::vector<std::string> names;
      names.reserve(list.size());
      for (const Identity& master : list) names.push_back(place_of(master).describe());
      return names.empty() ? "none" : join(names, " and ");
    };
    events_.push_back(
        {after_.wall_time, std::string(event_type::kSmChanged), "",
         place_of(masters.empty() ? earlier->front() : masters.front()),
         fmt::format("the master subnet manager is now {}, and was {}", names_of(masters), names_of(*earlier))});
  }

  void tell_local_port(const host::Device& device, const host::Port& port, const state::LocalPortRecord& known,
                       const state::LocalPortRecord& record) {
    Sighting sighting{port.state == host::Port::kDown, {}, &known.link, &record.link, true};
    // On Ethernet it is mostly the interface that counts.
    if (!port.bond && !record.wires.empty() && known.wires.contains(record.wires.begin()->first)) {
      const auto& [netdev, wire] = *record.wires.begin();
      const Sighting of_wire{sighting.is_down, {}, &known.wires.at(netdev), &wire, true};
      if (wire.link_downs() && of_wire.counted_downs() >= sighting.counted_downs()) sighting = of_wire;
    }
    const Place place = place_of(device, port);
    if (sighting.is_down || sighting.counted_downs() > 0 || history_.links.contains(place.key()))
      follow(place, sighting);
  }

  void tell_host() {
    for (const state::AdapterRecord& adapter : after_.host->adapters) {
      const state::AdapterRecord* earlier = before_.host->find_adapter(adapter.name);
      if (earlier == nullptr) continue;
      if (adapter.is_missing && earlier->device)
        add(event_type::kDeviceVanished, {.device = adapter.name}, "vanished from this host");
      if (!adapter.device) continue;
      if (earlier->is_missing)
        add(event_type::kDeviceReturned, {.device = adapter.name},
            "is back after " + spaced(adapter.seen_at - earlier->seen_at));
      for (const host::Port& port : adapter.device->ports) {
        const state::LocalPortRecord* known = earlier->find_port(port.number);
        const state::LocalPortRecord& record = *adapter.find_port(port.number);
        const bool comes_and_goes = record.role == host::Role::virtual_port && !record.is_vital;  // With its pods.
        if (known != nullptr && known->active_at && port.state && !comes_and_goes)
          tell_local_port(*adapter.device, port, *known, record);
      }
    }
  }

  const World& before_;
  const World& after_;
  state::History& history_;
  std::vector<Event> events_;
};

// The finding that now accounts for a link that was down, so that the end of its own does not read as a repair.
const Finding* successor_of(const Place& link, const std::vector<Finding>& findings) {
  const auto found = std::ranges::find_if(findings, [&](const Finding& other) {
    if (other.check == "device_unresponsive" && !other.place.port)
      return other.place.guid == link.guid || other.place.guid == link.peer_guid;
    if (!other.lost_host.empty()) return Identity{.name = link.peer}.host_name() == other.lost_host;
    return (other.check == "link_flapping" || other.check == "link_missing") && other.place.key() == link.key();
  });
  return found != findings.end() ? &*found : nullptr;
}

}  // namespace

std::vector<Event> events_between(const World& before, const World& after, state::History& history) {
  return Chronicle(before, after, history).tell();
}

std::vector<Event> events_between(const std::vector<Finding>& before, const Report& after, WallTime now) {
  std::map<Finding::Key, const Finding*> earlier;
  for (const Finding& finding : before) earlier.emplace(finding.key(), &finding);
  for (const Finding& finding : after.dormant) earlier.erase(finding.key());
  std::vector<Event> events;
  const std::vector<Finding> standing = after.standing();
  for (const Finding& finding : standing) {
    const bool is_silenced = &finding >= standing.data() + after.findings.size();
    const auto known = earlier.extract(finding.key());
    if (known && known.mapped()->severity >= finding.severity) continue;
    events.push_back({now, std::string(event_type::kFindingRaised), finding.check, finding.place,
                      fmt::format("{} {}{}: {}", to_string(finding.severity), finding.check,
                                  is_silenced ? " (silenced)" : "", finding.summary())});
  }
  for (const auto& [key, finding] : earlier) {
    const Finding* successor = finding->check == "link_down" ? successor_of(finding->place, standing) : nullptr;
    events.push_back({now, std::string(event_type::kFindingCleared), finding->check, finding->place,
                      fmt::format("{} {} after {}: {}", finding->check,
                                  successor != nullptr ? "gave way to " + successor->check : "cleared",
                                  spaced(now - finding->since), finding->place.describe())});
  }
  return events;
}

}  // namespace ibx::analysis
