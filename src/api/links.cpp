#include "infiniband_exporter/api/links.h"

#include <cmath>
#include <deque>

#include "infiniband_exporter/api/cable_list.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/link_records.h"

namespace ibx::api {
namespace {

using state::LinkRecord;
using state::LinkValues;

// One cable, with its records from every place where it has been.
struct LinkEntry {
  state::LinkNote now{};                // Its place and its numbers, and the values of the period.
  const state::World* world = nullptr;  // Null for one that only the records know.
  std::optional<ListedCable> cable{};   // None for those, and for a bond or a virtual port of this host.
  std::optional<double> days_to_limit{};
  std::vector<const LinkRecord*> records{};
  bool was_replaced = false;  // Its port has another cable now.
  bool is_counted = true;
  bool is_dim = false;  // A lane receives less light than its module's limit.
};

// One for each link-down, and for each power of ten in its errors or in its bit error ratio above 1e-15.
double badness_of(const LinkEntry& entry) {
  const LinkValues& values = entry.now.values;
  const double fading = entry.is_dim ? 5 : entry.days_to_limit ? 5 * 14 / (14 + *entry.days_to_limit) : 0;
  return static_cast<double>(values.unexcused_downs()) + std::log10(1 + static_cast<double>(values.errors)) +
         std::log10(std::max(values.symbol_ber.value_or(0), 1e-15) / 1e-15) + fading;
}

// Links with a higher weight come first. What is not known comes last.
struct LinkOrder {
  std::string_view name;
  double (*weight)(const LinkEntry&);
};

constexpr double kUnknown = std::numeric_limits<double>::max();
constexpr auto kLinkOrders = std::to_array<LinkOrder>({
    {"worst", badness_of},
    {"name", [](const LinkEntry& /*entry*/) { return 0.0; }},
    {"downs", [](const LinkEntry& entry) { return static_cast<double>(entry.now.values.unexcused_downs()); }},
    {"errors", [](const LinkEntry& entry) { return static_cast<double>(entry.now.values.errors); }},
    {"light", [](const LinkEntry& entry) { return -entry.now.values.last_dbm.value_or(kUnknown); }},
    {"days", [](const LinkEntry& entry) { return -entry.days_to_limit.value_or(kUnknown); }},
    {"load", [](const LinkEntry& entry) -> double { return entry.now.values.load.value_or(-1); }},
});

// Pulling a cable makes one link-down, which is no fault.
bool shows_fault(const LinkValues& values) { return values.unexcused_downs() >= 2 || values.errors >= 10; }

void add_values(Json& json, const LinkValues& values) {
  const auto rounded = [](const std::optional<double>& value) {
    return value ? Json(std::round(*value * 1000) / 1000) : Json();
  };
  json.update({{"downs", values.unexcused_downs()},
               {"reboot_downs", std::min(values.reboot_downs, values.downs)},
               {"errors", values.errors},
               {"symbol_ber", or_null(values.symbol_ber)},
               {"receive_dbm_first", rounded(values.first_dbm)},
               {"receive_dbm_last", rounded(values.last_dbm)},
               {"celsius", rounded(values.celsius)},
               {"load", rounded(values.load)},
               {"wait", rounded(values.wait)},
               {"jobs", values.jobs}});
}

class LinkList {
 public:
  LinkList(const Past& past, const Clock& clock, Time since) : past_(past), clock_(clock), since_(since) {
    for (const auto& world : past.worlds) add_links_of(*world);
  }

  void read(state::Database& database) {
    state::LinkRecords table(database);
    records_ = table.all();
    join_records();
    std::unordered_map<std::int64_t, LinkEntry*> owners;
    for (LinkEntry& entry : entries_) {
      for (const LinkRecord* record : entry.records) owners[record->id] = &entry;
    }
    table.for_each_period(since_, [&](const state::LinkRecords::Period& period) {
      if (const auto owner = owners.find(period.link); owner != owners.end())
        owner->second->now.values.add(period.values);
    });
    for (LinkEntry& entry : entries_) add_present_values(entry);
  }

  // A cable that was replaced is listed only if its serial number is asked for.
  Result<std::vector<const LinkEntry*>> choose(const std::string& match, const LinkOrder& order) const {
    std::vector<const LinkEntry*> chosen;
    const auto choose_if = [&](auto is_meant) {
      for (const LinkEntry& entry : entries_) {
        if (is_meant(entry)) chosen.push_back(&entry);
      }
    };
    const std::string typed = formats::folded(match);
    choose_if([&](const LinkEntry& entry) {
      return typed.empty() ? !entry.was_replaced : to_lower(entry.now.serial_number) == typed;
    });
    if (chosen.empty() && !typed.empty()) {
      const auto places = formats::Places::parse(match, formats::NameIndex(known_devices()));
      if (!places) return fail(places.error());
      choose_if([&](const LinkEntry& entry) { return !entry.was_replaced && places->touches(entry.now.place); });
    }
    std::vector<std::pair<double, const LinkEntry*>> ranked;
    ranked.reserve(chosen.size());
    for (const LinkEntry* entry : chosen) ranked.emplace_back(order.weight(*entry), entry);
    std::ranges::sort(ranked, [](const auto& a, const auto& b) {
      if (a.first != b.first) return a.first > b.first;
      const Place& one = a.second->now.place;
      const Place& other = b.second->now.place;
      return one.name != other.name ? is_naturally_before(one.name, other.name) : one < other;
    });
    std::ranges::transform(ranked, chosen.begin(), [](const auto& entry) { return entry.second; });
    return chosen;
  }

  static Json entry_json(const LinkEntry& entry) {
    Json json = Json::object();
    add_place(json, entry.now.place);
    add_values(json, entry.now.values);
    if (!entry.is_counted) json["downs"] = json["reboot_downs"] = json["errors"] = nullptr;
    const char* state = entry.was_replaced                                                        ? "replaced"
                        : entry.world == nullptr                                                  ? "gone"
                        : !entry.cable || (entry.cable->own && entry.cable->own->port == nullptr) ? ""
                        : entry.cable->is_down                                                    ? "down"
                                                                                                  : "up";
    json.update({{"days_to_limit", entry.days_to_limit ? Json(std::round(*entry.days_to_limit * 10) / 10) : Json()},
                 {"serial_number", entry.now.serial_number},
                 {"part_number", entry.now.part_number},
                 {"state", state}});
    return json;
  }

  // For many links in one pass over the records.
  std::map<const LinkEntry*, Json> histories_of(std::span<const LinkEntry* const> entries,
                                                state::Database& database) const {
    std::vector<std::int64_t> ids;
    std::map<std::int64_t, const LinkEntry*> owners;
    std::map<const LinkEntry*, Json> histories;
    for (const LinkEntry* entry : entries) {
      histories[entry] = Json::array();
      for (const LinkRecord* record : entry->records) owners[ids.emplace_back(record->id)] = entry;
    }
    state::LinkRecords(database).for_each_period_of(ids, since_, [&](const state::LinkRecords::Period& period) {
      histories[owners.at(period.link)].push_back(period_json(period));
    });
    return histories;
  }

  // `history`, `earlier` and `fault_follows`.
  void add_history(Json& json, const LinkEntry& entry, state::Database& database) const {
    std::vector<std::int64_t> ids;
    std::map<std::int64_t, const LinkRecord*> related;
    for (const LinkRecord& record : records_) {
      if (!owns(entry, record) && record.place.key() != entry.now.place.key()) continue;
      ids.push_back(record.id);
      related[record.id] = &record;
    }
    std::map<std::int64_t, LinkValues> totals;
    Json history = Json::array();
    state::LinkRecords(database).for_each_period_of(ids, since_, [&](const state::LinkRecords::Period& period) {
      totals[period.link].add(period.values);
      if (owns(entry, *related.at(period.link))) history.push_back(period_json(period));
    });
    Json earlier = Json::array();
    bool is_faulty_here = false;
    std::set<std::string> also_faulty;
    for (const auto& [id, values] : totals) {
      const LinkRecord& record = *related.at(id);
      if (owns(entry, record) && record.place.key() == entry.now.place.key()) {
        is_faulty_here = is_faulty_here || shows_fault(values);
        continue;
      }
      Json& row = earlier.emplace_back(Json{{"serial_number", record.serial_number}});
      add_place(row, record.place);
      add_values(row, values);
      const bool are_both_known = !record.serial_number.empty() && !entry.now.serial_number.empty();
      if (shows_fault(values) && are_both_known) also_faulty.insert(owns(entry, record) ? "cable" : "port");
    }
    json.update({{"history", history},
                 {"earlier", earlier},
                 {"fault_follows", is_faulty_here && also_faulty.size() == 1 ? *also_faulty.begin() : ""}});
  }

 private:
  Json period_json(const state::LinkRecords::Period& period) const {
    Json row{{"time", format_rfc3339(std::chrono::round<std::chrono::seconds>(clock_.wall(period.start)))},
             {"hours", period.length.count()}};
    add_values(row, period.values);
    return row;
  }

  static bool owns(const LinkEntry& entry, const LinkRecord& record) {
    return std::ranges::count(entry.records, &record) > 0;
  }

  void add_links_of(const state::World& world) {
    for (const ListedCable& cable : world.topology ? list_cables(world) : std::vector<ListedCable>()) {
      const auto [known, is_new] = at_port_.try_emplace({cable.ends[0].guid, cable.ends[0].port}, nullptr);
      state::LinkNote note = state::make_link_note(world, cable.place(), {}, {});
      // Each shard has the whole topology, and the cables of its own switches.
      if (!is_new && (note.serial_number.empty() || !known->second->now.serial_number.empty())) continue;
      if (is_new) known->second = &entries_.emplace_back();
      *known->second = {std::move(note), &world, cable};
    }
    for (const ListedCable& cable : list_own_cables(world))
      at_port_[cable.place().key()] =
          &entries_.emplace_back(LinkEntry{state::make_link_note(world, cable.place(), {}, {}), &world, cable});
    for (const state::AdapterRecord& adapter : world.host->adapters) {
      for (const state::LocalPortRecord& port : adapter.ports) {
        if (!port.active_at || port.cables.contains("")) continue;
        const Place place{.port = port.number, .device = adapter.name};
        at_port_[place.key()] = &entries_.emplace_back(LinkEntry{{place}, &world});
      }
    }
  }

  // A record goes to the cable with its serial number. Both ports of a twin module have the same, and keep their own.
  void join_records() {
    std::unordered_map<std::string, LinkEntry*> by_serial_number;
    for (LinkEntry& entry : entries_) {
      if (entry.now.serial_number.empty()) continue;
      LinkEntry*& known = by_serial_number[entry.now.serial_number];
      if (known == nullptr || known->cable->is_down) known = &entry;
    }
    for (auto record = records_.rbegin(); record != records_.rend(); ++record) {
      const auto there = at_port_.find(record->place.key());
      LinkEntry* owner = there != at_port_.end() && is_same_cable(*there->second, *record) ? there->second : nullptr;
      const auto moved = by_serial_number.find(record->serial_number);
      if (moved != by_serial_number.end() && (owner == nullptr || !is_up(*owner))) {
        if (owner != nullptr && is_up(*moved->second)) owner->was_replaced = true;
        if (owner == nullptr || is_up(*moved->second)) owner = moved->second;
      }
      if (owner == nullptr) {
        owner =
            &entries_.emplace_back(LinkEntry{.now = {record->place, {}, {}, record->serial_number, record->part_number},
                                             .was_replaced = there != at_port_.end()});
        at_port_.emplace(record->place.key(), owner);
        if (!record->serial_number.empty()) by_serial_number[record->serial_number] = owner;
      }
      owner->records.push_back(&*record);
    }
    for (LinkEntry& entry : entries_) {
      if (entry.was_replaced && entry.records.empty())
        entry.now.serial_number.clear();  // The port that it was moved from.
    }
  }

  static bool is_up(const LinkEntry& entry) { return entry.cable && !entry.cable->is_down; }

  static bool is_same_cable(const LinkEntry& entry, const LinkRecord& record) {
    const bool are_both_known = !entry.now.serial_number.empty() && !record.serial_number.empty();
    return are_both_known ? entry.now.serial_number == record.serial_number
                          : entry.now.place.peer_guid == record.place.peer_guid;
  }

  static void add_present_values(LinkEntry& entry) {
    if (!entry.cable) return;
    const state::World& world = *entry.world;
    for (const state::ModuleRecord* module :
         {world.find_module(entry.now.place), world.find_module(entry.now.place.far_end())}) {
      if (module == nullptr) continue;
      const Monitor& light = module->receive_watts;
      entry.is_dim |= module->is_current && light.has_limits() &&
                      std::ranges::any_of(light.values_in_use(), [&](double watts) { return watts < light.low(); });
      const auto days = module->light.days_to_limit(world.time);
      if (days) entry.days_to_limit = std::min(*days, entry.days_to_limit.value_or(*days));
    }
    if (entry.cable->own) entry.now.values.add(present_values(*entry.cable->own));
    if (entry.cable->own || entry.cable->is_down || !world.fabric_is_current()) return;
    const auto end_at = [&](const ListedCable::End& end) {
      const DeviceIndex index = *world.topology->find(end.guid);
      return End{index, &world.topology->devices[index], world.topology->find_port(end.guid, end.port)};
    };
    const Link link{end_at(entry.cable->ends[0]), end_at(entry.cable->ends[1])};
    if (link.near.port == nullptr || link.far.port == nullptr) return;  // Its GUID is another device's too.
    entry.now.values.add(present_values(world, link));
    entry.is_counted = !entry.records.empty() || world.find_port(link.near.index, link.near.port->number) != nullptr ||
                       world.find_port(link.far.index, link.far.port->number) != nullptr;
  }

  std::vector<formats::KnownDevice> known_devices() const {
    std::vector<formats::KnownDevice> known = past_.present_devices();
    for (const LinkEntry& entry : entries_) {
      if (entry.world != nullptr) continue;
      for (const Place& end : {entry.now.place.near_end(), entry.now.place.far_end()})
        known.push_back({{.guid = end.guid, .name = end.name}});
    }
    return known;
  }

  const Past& past_;
  const Clock& clock_;
  const Time since_;
  std::deque<LinkEntry> entries_;
  std::map<Place::Key, LinkEntry*> at_port_;
  std::vector<LinkRecord> records_;
};

// All that a vendor's ticket needs.
Result<> add_details(Json& json, const LinkList& list, const LinkEntry& entry, const Past& past, WallTime since) {
  constexpr std::ptrdiff_t kMostEvents = 200;
  if (entry.cable)
    json.update(cable_json(*entry.world, *entry.cable, /*with_last_known=*/entry.cable->own
                                                           ? entry.cable->own->port == nullptr
                                                           : !entry.world->fabric_is_current()));
  if (auto read = past.read([&](state::Database& database) { list.add_history(json, entry, database); }); !read)
    return read;
  std::set<Place::Key> ports{entry.now.place.key(), entry.now.place.far_end().key()};
  for (const LinkRecord* record : entry.records) ports.insert(record->place.key());
  const auto is_here = [&](const Place& place) { return place.port && ports.contains(place.key()); };
  return past.events({.since = since, .matches = is_here}).map([&](const state::EventList& events) {
    json["events"] = Json::array();
    for (const Event& event : std::span(events.events).last(std::min(kMostEvents, std::ssize(events.events))))
      json["events"].push_back(event_json(event));
  });
}

}  // namespace

Result<std::string> links_json(const LinkFilter& filter, const Past& past, const Clock& clock) {
  const Time now = clock.now();
  const auto since = parse_moment(filter.since.empty() ? "7d" : filter.since, clock.wall(now));
  if (!since) return fail("since: {}", since.error().message);
  const auto worst = filter.worst.empty() ? SIZE_MAX : parse_decimal(trim(filter.worst));
  if (!worst || *worst == 0) return fail("worst: \"{}\" is not a number such as 10", filter.worst);
  constexpr std::size_t kMostHistories = 100;
  if (filter.with_history && *worst > kMostHistories) return fail("history needs worst, of at most {}", kMostHistories);
  const auto order = filter.paging.order_in<LinkOrder>(kLinkOrders);
  if (!order) return fail(order.error());
  const auto unavailable = [](const Error& error) { return fail(Error{error.message, Error::Cause::unavailable}); };

  const auto longest = std::chrono::floor<WallTime::duration>(kLongestDuration);
  LinkList list(past, clock, now - std::clamp(clock.wall(now) - *since, -longest, longest));
  if (const auto read = past.read([&](state::Database& database) { list.read(database); }); !read)
    return unavailable(read.error());
  const auto chosen = list.choose(filter.match, **order);
  if (!chosen) return fail(chosen.error());
  const auto shown = Paging{.offset = filter.paging.offset, .limit = *worst}.part_of(*chosen);
  std::map<const LinkEntry*, Json> histories;
  if (filter.with_history) {
    const auto read = past.read([&](state::Database& database) { histories = list.histories_of(shown, database); });
    if (!read) return unavailable(read.error());
  }
  std::string text = R"({"links":[)";
  for (const LinkEntry* entry : shown) {
    Json json = LinkList::entry_json(*entry);
    if (filter.with_history) json["history"] = std::move(histories[entry]);
    if (chosen->size() == 1) {
      if (const auto added = add_details(json, list, *entry, past, *since); !added) return unavailable(added.error());
    }
    text.append(entry == shown.front() ? "" : ",").append(dump(json));
  }
  const auto watched = past.events({.since = WallTime::max()});
  if (!watched) return unavailable(watched.error());
  Json rest{{"total", chosen->size()}, {"since", format_rfc3339(*since)}};
  add_vigils(rest, watched->vigils, *since, clock.wall(now));
  return text += fmt::format("],{}\n", dump(rest).substr(1));
}

}  // namespace ibx::api
