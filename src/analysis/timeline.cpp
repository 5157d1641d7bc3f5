#include "infiniband_exporter/analysis/timeline.h"

#include <algorithm>

#include "infiniband_exporter/analysis/falls.h"
#include "infiniband_exporter/analysis/restless.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/local_cables.h"

namespace ibx::analysis {
namespace {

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

// Those of a link that fell meanwhile count too: the record is to show what training hides from link_errors.
std::uint64_t errors_between(const PortRecord* earlier, const PortRecord* later) {
  if (earlier == nullptr || later == nullptr || earlier->trend.present != later->trend.present) return 0;
  return later->errors() - std::min(later->errors(), earlier->errors());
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
  Chronicle(const World& before, const World& after, state::History& history, std::vector<state::LinkNote>& notes)
      : before_(before), after_(after), history_(history), notes_(notes) {}

  std::vector<Event> events() {
    forget_old_downs();
    if (after_.topology && !after_.topology_is_remembered) {
      add_device_events();
      add_replacement_events();
      const bool is_same_topology = before_.topology == after_.topology;
      for (const Link& link : is_same_topology ? restless_links(after_, history_) : links_of(*after_.topology))
        add_link_events(link);
      for (const LostLink& lost : after_.departures->links) add_lost_link_events(lost);
      add_master_event();
      add_cable_events();
    }
    if (after_.host != before_.host) add_host_events();
    excuse_forgotten_falls();
    excuse_reboots(after_, history_, notes_);
    return std::move(events_);
  }

 private:
  void add(std::string_view type, Place place, const std::string& what) {
    place = after_.with_neighbor(std::move(place));
    std::string summary = fmt::format("{} {}", place.brief(), what);
    events_.push_back({after_.wall_time, std::string(type), "", std::move(place), std::move(summary)});
  }

  void note(const Place& place, state::LinkValues values) {
    notes_.push_back(state::make_link_note(after_, place, after_.time, std::move(values)));
  }

  void note_errors(const Link& link) {
    std::uint64_t errors = 0;
    for (const End& end : {link.near, link.far}) {
      const auto& record = after_.devices[end.index];
      const bool is_same_topology = before_.topology == after_.topology;
      if (!record ||
          (is_same_topology && before_.devices[end.index] && before_.devices[end.index]->revision == record->revision))
        continue;
      errors += errors_between(earlier_record(end.index, end.port->number), record->find_port(end.port->number));
    }
    if (errors > 0) note(place_of(link), {.errors = errors});
  }

  void excuse_forgotten_falls() {
    for (const auto& [places, until] : after_.transitions.forgotten) {
      for (auto& [key, link] : history_.links) {
        const Port* port = after_.topology ? after_.topology->find_port(key.guid, key.port.value_or(0)) : nullptr;
        const Place place = port != nullptr ? after_.place_at(*after_.topology->find(key.guid), *port)
                                            : Place{.guid = key.guid, .port = key.port, .device = key.device};
        if (places.touches(place)) excuse_falls(link, until);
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
      std::erase_if(link.falls, [&](const state::Fall& fall) { return after_.time - fall.to >= kept_for; });
    }
    std::erase_if(history_.links, [&](const auto& entry) {
      const LinkHistory& link = entry.second;
      const bool is_down = link.down_since && (!entry.first.device.empty() || is_remembered(entry.first));
      return link.downs_by_hour.empty() && link.falls.empty() && link.untold_downs == 0 && !is_down;
    });
  }

  void add_device_events() {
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
          add(event_type::kDeviceReturned, place_of(device), "is back after " + spell_duration(after_.time - since));
      }
    }
  }

  // The event is at the new device, and has the old one as its peer, so that either finds it.
  void add_replacement_events() {
    for (const auto& [old_device, new_device] : after_.transitions.replacements) {
      if (!after_.watch.shard.owns(new_device.guid)) continue;
      add(event_type::kDeviceReplaced,
          {.guid = new_device.guid, .name = new_device.name, .peer_guid = old_device.guid, .peer = old_device.name},
          fmt::format("({}) has replaced {} ({}) on the same cables", format_guid(new_device.guid),
                      place_of(old_device).brief(), format_guid(old_device.guid)));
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

  void add_link_events(const Link& link) {
    if (!after_.watch.shard.owns(*link.near.device)) return;
    note_errors(link);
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
      add_rate_event(place_of(link), earlier->rate, link.near.port->rate);
    } else if (peer != nullptr) {
      add(event_type::kLinkUp, place_of(link),
          fmt::format("is a new link; the port led to {}", place_of(*peer, earlier->peer_port).brief()));
    } else if (before_.departures->find_link(link.near.device->guid, link.near.port->number) == nullptr) {
      add(event_type::kLinkUp, place_of(link), "is a new link");
    }
  }

  void add_rate_event(const Place& place, LinkRate from, LinkRate to) {
    if (from.known() && to.known() && from != to)
      add(event_type::kLinkRateChanged, place,
          fmt::format("runs at {}, and ran at {}", to_string(to), to_string(from)));
  }

  void add_lost_link_events(const LostLink& lost) {
    const auto index = after_.topology->find(lost.guid);
    const Port* port = after_.topology->find_port(lost.guid, lost.port);
    if (port == nullptr || after_.departures->is_filed_at_peer(lost, *after_.topology)) return;
    const Place place = place_of_cable(after_.topology->devices[*index], lost.port, lost.peer, lost.peer_port);
    if (!after_.watch.shard.owns(place.guid)) return;
    const Port* earlier = before_.topology ? before_.topology->find_port(lost.guid, lost.port) : nullptr;
    const Sighting sighting =
        sight(*index, lost.port, /*is_down=*/true, earlier != nullptr ? earlier->rate : LinkRate{});
    // A link that is up again counts as down until its peer is known. Its counter may have news before that.
    const auto known = history_.links.find(place.key());
    const bool has_news = sighting.counted_downs() > 0 && known != history_.links.end() && known->second.down_since;
    if (has_news || after_.state_of(*index, *port) == PortState::down) follow(place, sighting);
  }

  // A fall can show in the port's state, in its counter, or in both and in either order. It is told once.
  void follow(const Place& place, const Sighting& sighting) {
    LinkHistory& link = history_.links[place.key()];
    std::uint64_t downs = sighting.counted_downs();
    if (downs > 0 && std::exchange(link.awaits_count, false)) --downs;
    const bool is_uncounted = sighting.is_down && !link.down_since && link.untold_downs + downs == 0;
    if (downs > 0 || is_uncounted) {
      add_fall(link, is_uncounted ? after_.time : sighting.earlier->trend.read_at, after_.time,
               is_uncounted ? 1 : downs);
      note(place, {.downs = link.falls.back().count});
    }
    if (const Guid peer = std::exchange(link.peer, place.peer_guid); peer != 0 && peer != place.peer_guid)
      excuse_falls(link);
    constexpr Duration kShortestReboot = 45s;
    if (sighting.is_down && link.down_since && after_.time - *link.down_since >= kShortestReboot && !link.falls.empty())
      link.falls.back().was_long = true;
    if (downs > 0) {
      if (link.untold_downs == 0) link.untold_since = sighting.earlier->trend.read_at;
      link.untold_downs += downs;
      link.untold_until = sighting.later->trend.read_at;
    }
    const auto count = [&](std::uint64_t number) {
      if (number > 0) link.downs_by_hour[std::chrono::floor<std::chrono::hours>(after_.time)] += number;
      link.untold_downs = 0;
    };
    if (sighting.is_down && !link.down_since) {
      link.down_since = after_.time;
      link.rate = sighting.rate;
      link.awaits_count = link.untold_downs == 0;
      count(std::max<std::uint64_t>(link.untold_downs, 1));
      add(event_type::kLinkDown, place, "went down" + times_today(link) + reason_at(place));
    } else if (!sighting.is_down && link.down_since) {
      count(link.untold_downs);
      const Duration outage = after_.time - *std::exchange(link.down_since, std::nullopt);
      add(event_type::kLinkUp, place,
          fmt::format("went down, and was up {} later{}", spell_duration(outage), times_today(link)));
      add_rate_event(place, link.rate, sighting.rate);
    } else if (link.untold_downs > 0 && (sighting.is_down || sighting.state_is_fresh)) {
      const std::string often = link.untold_downs > 1 ? fmt::format(" {} times", link.untold_downs) : "";
      count(link.untold_downs);
      add(event_type::kLinkBounced, place,
          fmt::format("went down{}{} within {}{}{}", often, sighting.is_down ? " again" : ", and was up again",
                      spell_duration(link.untold_until - link.untold_since), times_today(link), reason_at(place)));
    }
    if (!sighting.is_down && sighting.has_new_counters()) link.awaits_count = false;
  }

  void add_cable_events() {
    for (const auto& [guid, record] : after_.physical) {
      const state::PhysicalRecord* earlier = before_.find_physical(guid);
      const auto index = after_.topology->find(guid);
      if (earlier == nullptr || earlier->revision == record->revision || !index) continue;
      for (const state::ModuleRecord& module : record->modules) {
        const std::string was = before_.serial_number_at({guid, module.number});
        if (!was.empty() && was != module.last_serial_number) add_cable_event(*index, module, was);
      }
    }
  }

  // Both ends of a cable tell its number, and the first to do so makes the event.
  void add_cable_event(DeviceIndex index, const state::ModuleRecord& module, const std::string& was) {
    const Device& device = after_.topology->devices[index];
    const Port* port = device.find_port(module.number);
    const Place place = port != nullptr ? after_.place_at(index, *port) : place_of(device, module.number);
    const auto far_index = after_.topology->find(place.peer_guid);
    const LostLink* lost = after_.departures->find_link(device.guid, module.number);  // It may not be up yet.
    const Identity* peer = far_index ? &after_.topology->devices[*far_index] : lost != nullptr ? &lost->peer : nullptr;
    const Place cable =
        peer != nullptr ? place_of_cable(device, module.number, *peer, place.peer_port.value_or(0)) : place;
    const bool is_filed_at_peer = cable.key() != place.key();
    if ((is_filed_at_peer ? after_ : before_).serial_number_at(place.far_end()) == module.last_serial_number) return;
    if (const auto link = history_.links.find(cable.key()); link != history_.links.end()) excuse_falls(link->second);
    add(event_type::kCableChanged, cable,
        fmt::format("has the cable {} at {}, and had {}", module.last_serial_number,
                    place_of(device, module.number).brief(), was));
  }

  void add_master_event() {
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

  void add_local_port_events(const host::Device& device, const host::Port& port, const state::LocalPortRecord& known,
                             const state::LocalPortRecord& record) {
    Sighting sighting{port.state == host::Port::kDown, {}, &known.link, &record.link, true};
    // On Ethernet it is mostly the interface that counts.
    if (!port.bond && !record.wires.empty() && known.wires.contains(record.wires.begin()->first)) {
      const auto& [netdev, wire] = *record.wires.begin();
      const Sighting of_wire{sighting.is_down, {}, &known.wires.at(netdev), &wire, true};
      if (wire.link_downs() && of_wire.counted_downs() >= sighting.counted_downs()) sighting = of_wire;
    }
    const Place place = place_of(device, port);
    // The sweep has told of a port that it reads.
    const auto on_fabric = after_.topology ? after_.topology->find(port.guid.value_or(0)) : std::nullopt;
    const bool is_swept = on_fabric && after_.follows(after_.topology->devices[*on_fabric]);
    if (const std::uint64_t errors = errors_between(sighting.earlier, sighting.later); errors > 0 && !is_swept)
      note(place, {.errors = errors});
    if (sighting.is_down || sighting.counted_downs() > 0 || history_.links.contains(place.key()))
      follow(place, sighting);
    for (const auto& [netdev, wire] : record.wires) {
      if (!port.bond || !known.wires.contains(netdev) || sighting.is_down) continue;
      const Sighting of_member{port.has_down_member(netdev), {}, &known.wires.at(netdev), &wire, true};
      const Place member = place_of(device, port, netdev);
      if (const std::uint64_t errors = errors_between(of_member.earlier, of_member.later); errors > 0)
        note(member, {.errors = errors});
      if (of_member.is_down || of_member.counted_downs() > 0 || history_.links.contains(member.key()))
        follow(member, of_member);
    }
  }

  void add_own_cable_events() {
    for (const state::LocalCable& cable : state::local_cables(after_)) {
      const state::LocalCableRecord* earlier = before_.host->find_cable(cable.place);
      const state::ModuleRecord* was = earlier != nullptr ? earlier->physical.find_module(*cable.place.port) : nullptr;
      if (was == nullptr || cable.module() == nullptr || was->last_serial_number.empty() ||
          was->last_serial_number == cable.module()->last_serial_number)
        continue;
      if (const auto link = history_.links.find(cable.place.key()); link != history_.links.end())
        excuse_falls(link->second);
      add(event_type::kCableChanged, cable.place,
          fmt::format("has the cable {}, and had {}", cable.module()->last_serial_number, was->last_serial_number));
    }
  }

  void add_host_events() {
    add_own_cable_events();
    for (const std::string& name : after_.transitions.replaced_adapters)
      add(event_type::kDeviceReplaced, {.device = name},
          "is another card, with the GUID " + after_.host->find_adapter(name)->node_guid);
    for (const state::AdapterRecord& adapter : after_.host->adapters) {
      const state::AdapterRecord* earlier = before_.host->find_adapter(adapter.name);
      if (earlier == nullptr) continue;
      if (adapter.is_missing && earlier->device)
        add(event_type::kDeviceVanished, {.device = adapter.name}, "vanished from this host");
      if (!adapter.device) continue;
      if (earlier->is_missing)
        add(event_type::kDeviceReturned, {.device = adapter.name},
            "is back after " + spell_duration(adapter.seen_at - earlier->seen_at));
      for (const host::Port& port : adapter.device->ports) {
        const state::LocalPortRecord* known = earlier->find_port(port.number);
        const state::LocalPortRecord& record = *adapter.find_port(port.number);
        const bool comes_and_goes = record.role == host::Role::virtual_port && !record.is_vital;  // With its pods.
        if (known != nullptr && known->active_at && port.state && !comes_and_goes)
          add_local_port_events(*adapter.device, port, *known, record);
      }
    }
  }

  const World& before_;
  const World& after_;
  state::History& history_;
  std::vector<state::LinkNote>& notes_;
  std::vector<Event> events_;
};

}  // namespace

std::vector<Event> events_between(const World& before, const World& after, state::History& history,
                                  std::vector<state::LinkNote>& notes) {
  return Chronicle(before, after, history, notes).events();
}

}  // namespace ibx::analysis
