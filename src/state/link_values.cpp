#include "infiniband_exporter/state/link_values.h"

#include <cmath>

namespace ibx::state {
namespace {

void keep_higher(std::optional<double>& kept, std::optional<double> value) { kept = std::max(kept, value); }

Time latest_survey(const World& world) {
  Time latest = Time::min();
  for (const auto& [guid, record] : world.physical) {
    for (const Survey survey : {Survey::phy, Survey::cable}) {
      if (record->status(survey).outcome == SurveyStatus::Outcome::read)
        latest = std::max(latest, record->status(survey).time);
    }
  }
  return latest;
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
  for (const auto& [guid, port] : {std::pair(place.peer_guid, place.peer_port), std::pair(place.guid, place.port)}) {
    const ModuleRecord* module = world.find_module(guid, port.value_or(0));
    if (module != nullptr && !module->part_number.empty()) note.part_number = module->part_number;
  }
  note.place = std::move(place);
  return note;
}

LinkValues present_values(const World& world, const Link& link) {
  LinkValues values;
  if (world.is_down(link)) return values;
  for (const End& end : {link.near, link.far}) {
    keep_higher(values.load, world.load_of(end.index, *end.port));
    keep_higher(values.wait, world.wait_share_of(end.index, *end.port));
    const PhysicalRecord* record = world.find_physical(end.device->guid);
    if (record == nullptr) continue;
    if (const PhyRecord* phy = record->find_phy(end.port->number); phy != nullptr && phy->is_current)
      keep_higher(values.symbol_ber, phy->symbol_ber);
    const ModuleRecord* module = record->find_module(end.port->number);
    if (module == nullptr || !module->is_current) continue;
    if (!module->celsius.empty()) keep_higher(values.celsius, module->celsius[0]);
    if (const auto dbm = weakest_dbm(module->receive_watts))
      values.first_dbm = values.last_dbm = std::min(*dbm, values.last_dbm.value_or(*dbm));
  }
  return values;
}

bool LinkSampler::has_news(const World& world) const {
  return world.time >= rested_at_ && latest_survey(world) > surveyed_at_;
}

std::vector<LinkNote> LinkSampler::sample(const World& world, std::int64_t hour) {
  constexpr Duration kRestForEachLink = 2ms;
  std::vector<LinkNote> notes;
  if (!world.fabric_is_current()) return notes;
  const std::vector<Link> links = links_of(*world.topology);
  surveyed_at_ = latest_survey(world);
  rested_at_ = world.time + kRestForEachLink * std::ssize(links);
  std::erase_if(kept_, [&](const auto& entry) { return entry.second.hour / 24 != hour / 24; });
  for (const Link& link : links) {
    if (!world.watch.shard.owns(*link.near.device)) continue;
    LinkValues values = present_values(world, link);
    const std::array<float, 5> steps = in_steps(values);
    const PortId port{link.near.device->guid, link.near.port->number};
    const auto found = kept_.find(port);
    const Kept before = found != kept_.end() ? found->second : Kept();
    Kept after{hour, steps};
    bool has_moved = false;
    for (std::size_t index = 0; index < steps.size(); ++index) {
      // An hour's record holds the peak, so a value that has sunk waits for the next hour.
      if (index > 0 && before.hour == hour) after.values[index] = std::max(steps[index], before.values[index]);
      has_moved = has_moved || std::abs(after.values[index] - before.values[index]) >= 1;
    }
    if (!has_moved) continue;
    kept_[port] = after;
    notes.push_back(make_link_note(world, place_of(link), world.time, std::move(values)));
  }
  return notes;
}

}  // namespace ibx::state
