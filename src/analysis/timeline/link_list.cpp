#include "infiniband_exporter/analysis/timeline/link_list.h"

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {
namespace {

using state::Link;
using state::LinkRecord;
using state::LinkValues;

// One for each link-down, and for each power of ten in its errors or in its bit error ratio above 1e-15.
double badness_of(const LinkEntry& entry) {
  const LinkValues& values = entry.now.values;
  const std::optional<double> days_left = entry.is_dim ? 0 : entry.days_to_limit;
  const double fading = days_left ? 5 * 14 / (14 + *days_left) : 0;
  return static_cast<double>(values.downs_without_reboots()) + std::log10(1 + static_cast<double>(values.errors)) +
         std::log10(std::max(values.symbol_ber.value_or(0), 1e-15) / 1e-15) + fading;
}

constexpr double kUnknown = std::numeric_limits<double>::max();

constexpr auto kLinkOrders = std::to_array<LinkOrder>({
    {"worst", badness_of},
    {"name", [](const LinkEntry& /*entry*/) { return 0.0; }},
    {"downs", [](const LinkEntry& entry) { return static_cast<double>(entry.now.values.downs_without_reboots()); }},
    {"errors", [](const LinkEntry& entry) { return static_cast<double>(entry.now.values.errors); }},
    {"light", [](const LinkEntry& entry) { return -entry.now.values.last_dbm.value_or(kUnknown); }},
    {"days", [](const LinkEntry& entry) { return -entry.days_to_limit.value_or(kUnknown); }},
    {"load", [](const LinkEntry& entry) -> double { return entry.now.values.load.value_or(-1); }},
});

// Pulling a cable makes one link-down, which is no fault.
bool shows_fault(const LinkValues& values) { return values.downs_without_reboots() >= 2 || values.errors >= 10; }

bool is_up(const LinkEntry& entry) {
  return entry.port != nullptr ? entry.port->is_up : entry.has_cable() && !entry.link->is_down();
}

bool is_same_cable(const LinkEntry& entry, const LinkRecord& record) {
  const bool are_both_known = !entry.now.serial_number.empty() && !record.serial_number.empty();
  return are_both_known ? entry.now.serial_number == record.serial_number
                        : entry.now.place.peer_guid == record.place.peer_guid;
}

void add_present_values(LinkEntry& entry) {
  if (entry.port != nullptr && entry.port->weakest_watts) {
    const double dbm = to_dbm(*entry.port->weakest_watts);
    entry.now.values.add({.first_dbm = dbm, .last_dbm = dbm});
  }
  if (!entry.link) return;
  const state::World& world = *entry.world;
  const Link& link = *entry.link;
  for (const state::ModuleRecord* module : {link.near().module(), link.far().module()}) {
    if (module == nullptr) continue;
    const Monitor& light = module->receive_watts;
    entry.is_dim |= module->is_current && light.has_limits() &&
                    std::ranges::any_of(light.values_in_use(), [&](double watts) { return watts < light.low(); });
    const auto days = module->light.days_to_limit(world.time);
    if (days) entry.days_to_limit = std::min(*days, entry.days_to_limit.value_or(*days));
  }
  entry.now.values.add(present_values(world, link));
  // A counter that is stuck has no rise in any period, and that must not pass for none.
  if (const auto errors = link.errors_if_stuck()) {
    entry.now.values.errors = std::max(entry.now.values.errors, *errors);
    entry.errors_are_stuck = true;
  }
  if (link.is_on_fabric() && link.is_up() && world.fabric_is_current())
    entry.is_counted = !entry.records.empty() || link.has_counters();
}

}  // namespace

std::span<const LinkOrder> link_orders() { return kLinkOrders; }

std::string_view LinkEntry::state() const {
  if (was_replaced) return "replaced";
  if (port != nullptr) return port->is_up ? "up" : "down";
  if (world == nullptr) return "gone";
  if (!has_cable() || link->presence == Link::Presence::unknown) return "";
  return link->is_down() ? "down" : "up";
}

LinkList::LinkList(const RecordSource& past, Time since, state::Database& database) : past_(past), since_(since) {
  for (const auto& world : past.worlds) add_fabric_links_of(*world);
  for (const auto& world : past.worlds) add_own_links_of(*world);
  for (const auto& world : past.worlds) add_members_links_of(*world);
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

Result<std::vector<const LinkEntry*>> LinkList::choose(const std::string& match, const LinkOrder& order) const {
  std::vector<const LinkEntry*> chosen;
  const auto choose_if = [&](auto is_meant) {
    for (const LinkEntry& entry : entries_) {
      if (is_listed(entry) && is_meant(entry)) chosen.push_back(&entry);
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

LinkDetails LinkList::details_of(const LinkEntry& entry, state::Database& database) const {
  std::vector<std::int64_t> ids;
  std::map<std::int64_t, const LinkRecord*> related;
  for (const LinkRecord& record : records_) {
    if (entry.owns(record) || record.place.key() == entry.now.place.key())
      related[ids.emplace_back(record.id)] = &record;
  }
  LinkDetails details;
  std::map<std::int64_t, LinkValues> totals;
  state::LinkRecords(database).for_each_period_of(ids, since_, [&](const state::LinkRecords::Period& period) {
    totals[period.link].add(period.values);
    if (entry.owns(*related.at(period.link))) details.periods.push_back(period);
  });

  bool is_faulty_here = false;
  std::set<std::string> also_faulty;
  for (const auto& [id, values] : totals) {
    const LinkRecord& record = *related.at(id);
    if (entry.owns(record) && record.place.key() == entry.now.place.key()) {
      is_faulty_here = is_faulty_here || shows_fault(values);
      continue;
    }
    details.earlier.emplace_back(&record, values);
    const bool are_both_known = !record.serial_number.empty() && !entry.now.serial_number.empty();
    if (shows_fault(values) && are_both_known) also_faulty.insert(entry.owns(record) ? "cable" : "port");
  }
  if (is_faulty_here && also_faulty.size() == 1) details.fault_follows = *also_faulty.begin();
  return details;
}

void LinkList::add_fabric_links_of(const state::World& world) {
  world.links().for_each([&](const Link& link) {
    if (!link.is_on_fabric()) return;
    if (!link.joins_switches()) adapters_on_fabric_.insert(link.far().guid());
    const auto [known, is_new] = at_port_.try_emplace(link.key(), nullptr);
    state::LinkNote note = state::make_link_note(world, link.place(), {}, {});
    // Each shard has the whole topology, and the cables of its own switches.
    const bool knows_more =
        is_new || (!note.serial_number.empty() && known->second->now.serial_number.empty()) || link.errors_if_stuck();
    if (is_new) known->second = &entries_.emplace_back();
    if (knows_more) *known->second = {std::move(note), &world, link};
  });
}

void LinkList::add_own_links_of(const state::World& world) {
  for (const Link& link : state::LinkTable(world, /*with_fabric=*/false).own()) {
    if (!link.own().record->active_at) continue;
    LinkEntry& entry =
        entries_.emplace_back(LinkEntry{state::make_link_note(world, link.place(), {}, {}), &world, link});
    at_port_[link.key()] = &entry;
  }
}

void LinkList::add_members_links_of(const state::World& world) {
  for (const state::Member& member : world.members()) {
    for (const state::MemberPort& port : member.report->ports) {
      if (port.is_on_fabric() || at_port_.contains(port.place.key())) continue;
      at_port_[port.place.key()] = &entries_.emplace_back(
          LinkEntry{.now = {port.place, {}, {}, port.serial_number, port.part_number}, .world = &world, .port = &port});
    }
  }
}

// This host's end of a link of the fabric is listed only for what was recorded while no fabric was read.
bool LinkList::is_listed(const LinkEntry& entry) const {
  const bool is_second_row =
      entry.link && !entry.link->is_on_fabric() && adapters_on_fabric_.contains(entry.link->own().record->guid);
  return !is_second_row || !entry.records.empty();
}

// A record goes to the cable with its serial number. Both ports of a twin module have the same, and keep their own.
void LinkList::join_records() {
  std::unordered_map<std::string, LinkEntry*> by_serial_number;
  // Some makers give all their cables one number. A twin module on XDR has eight links.
  constexpr unsigned kMostLinksOfAModule = 8;
  std::unordered_map<std::string, unsigned> counts;
  for (const LinkEntry& entry : entries_) ++counts[entry.now.serial_number];
  for (LinkEntry& entry : entries_) {
    if (entry.now.serial_number.empty() || counts[entry.now.serial_number] > kMostLinksOfAModule) continue;
    LinkEntry*& known = by_serial_number[entry.now.serial_number];
    if (known == nullptr || !is_up(*known)) known = &entry;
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

std::vector<formats::KnownDevice> LinkList::known_devices() const {
  std::vector<formats::KnownDevice> known = past_.present_devices();
  for (const LinkEntry& entry : entries_) {
    if (entry.world != nullptr) continue;
    for (const Place& end : {entry.now.place.near_end(), entry.now.place.far_end()})
      known.push_back({{.guid = end.guid, .name = end.name}});
  }
  return known;
}

}  // namespace ibx::analysis
