#include "infiniband_exporter/state/link_values.h"

#include <cmath>

namespace ibx::state {
namespace {

void keep_higher(std::optional<double>& kept, std::optional<double> value) { kept = std::max(kept, value); }

Time latest_register_read(const World& world) {
  Time latest = Time::min();
  const auto look_at = [&](const PhysicalRecord& record) {
    for (const RegisterSet set : {RegisterSet::phy, RegisterSet::cable}) {
      if (record.status(set).outcome == RegisterStatus::Outcome::read)
        latest = std::max(latest, record.status(set).time);
    }
  };
  for (const auto& [guid, record] : world.physical) look_at(*record);
  for (const Link& cable : own_cables(world)) look_at(*cable.near().registers);
  return latest;
}

void add_physical_values(const LinkEnd& end, LinkValues& values) {
  // Ethernet does not retransmit, so what FEC leaves is what is lost.
  if (const PhyRecord* phy = end.phy(); phy != nullptr && phy->is_current)
    keep_higher(values.symbol_ber, phy->ethernet ? phy->effective_ber : phy->symbol_ber);
  const ModuleRecord* module = end.module();
  if (module == nullptr || !module->is_current) return;
  if (!module->celsius.empty()) keep_higher(values.celsius, module->celsius[0]);
  if (const auto dbm = weakest_dbm(module->receive_watts))
    values.first_dbm = values.last_dbm = std::min(*dbm, values.last_dbm.value_or(*dbm));
}

// In units of the smallest change that is worth a record. The first is the light, of which the latest value is kept.
std::array<float, 5> in_steps(const LinkValues& values) {
  constexpr double kNoErrors = 1e-16;
  return {static_cast<float>(values.last_dbm ? (*values.last_dbm + 100) / 0.25 : 0),
          static_cast<float>(2 * std::log10(std::max(values.symbol_ber.value_or(0), kNoErrors) / kNoErrors)),
          static_cast<float>(values.celsius.value_or(0) / 3), static_cast<float>(values.load.value_or(0) / 0.05),
          static_cast<float>(values.wait.value_or(0) / 0.01)};
}

}  // namespace

void LinkValues::add(const LinkValues& later) {
  downs += later.downs;
  reboot_downs += later.reboot_downs;
  errors = std::min<std::uint64_t>(errors + std::min<std::uint64_t>(later.errors, INT64_MAX), INT64_MAX);
  if (!first_dbm) first_dbm = later.first_dbm;
  if (later.last_dbm) last_dbm = later.last_dbm;
  keep_higher(symbol_ber, later.symbol_ber);
  keep_higher(celsius, later.celsius);
  keep_higher(load, later.load);
  keep_higher(wait, later.wait);
  for (const std::string& job : later.jobs) {
    if (std::ranges::count(jobs, job) == 0) jobs.push_back(job);
    if (jobs.size() > kMostJobs) jobs.erase(jobs.begin());
  }
}

LinkNote make_link_note(const World& world, Place place, Time time, LinkValues values) {
  LinkNote note{.time = time, .values = std::move(values), .serial_number = world.serial_number_at(place)};
  for (const ModuleRecord* module : {world.find_module({place.peer_guid, place.peer_port}), world.find_module(place)}) {
    if (module != nullptr && !module->part_number.empty()) note.part_number = module->part_number;
  }
  note.place = world.with_neighbor(std::move(place));
  return note;
}

LinkValues present_values(const World& world, const Link& link) {
  LinkValues values;
  if (!link.is_up() || (link.is_on_fabric() && !world.fabric_is_current())) return values;
  for (const LinkEnd& end : link.ends) {
    add_physical_values(end, values);
    if (!end.is_in_topology()) continue;
    keep_higher(values.load, world.load_of(end.index, *end.port));
    keep_higher(values.wait, world.wait_share_of(end.index, *end.port));
  }
  return values;
}

bool LinkSampler::has_news(const World& world) const {
  return world.time >= rested_at_ && latest_register_read(world) > registers_read_at_;
}

bool LinkSampler::keep(const Place::Key& key, const LinkValues& values, std::int64_t hour) {
  const auto found = kept_.find(key);
  const Kept before = found != kept_.end() ? found->second : Kept();
  Kept after{hour, in_steps(values)};
  bool has_moved = false;
  for (std::size_t index = 0; index < after.values.size(); ++index) {
    // An hour's record holds the peak, so a value that has sunk waits for the next hour.
    if (index > 0 && before.hour == hour) after.values[index] = std::max(after.values[index], before.values[index]);
    has_moved = has_moved || std::abs(after.values[index] - before.values[index]) >= 1;
  }
  if (has_moved) kept_[key] = after;
  return has_moved;
}

std::vector<LinkNote> LinkSampler::sample(const World& world, std::int64_t hour) {
  constexpr Duration kRestForEachLink = 2ms;
  registers_read_at_ = latest_register_read(world);
  rested_at_ = world.time;
  std::erase_if(kept_, [&](const auto& entry) { return entry.second.hour / 24 != hour / 24; });
  std::vector<LinkNote> notes;
  LinkTable(world, world.fabric_is_current()).for_each([&](const Link& link) {
    if (link.is_on_fabric()) rested_at_ += kRestForEachLink;
    if (link.is_on_fabric() && !world.watch.shard.owns(link.near().guid())) return;
    LinkValues values = present_values(world, link);
    if (link.is_up() && keep(link.key(), values, hour))
      notes.push_back(make_link_note(world, link.place(), world.time, std::move(values)));
  });
  return notes;
}

}  // namespace ibx::state
