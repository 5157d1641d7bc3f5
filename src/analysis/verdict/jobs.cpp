#include "infiniband_exporter/analysis/verdict/jobs.h"

#include <algorithm>

#include "infiniband_exporter/analysis/checks/consolidate.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {
namespace {

constexpr Duration kGraceAfterAJob = 3min;
}  // namespace

JobMap::JobMap(std::vector<Job> running, const state::World& world, const JobMap* earlier)
    : time(world.time), reach_(world) {
  std::vector<formats::KnownDevice> known = formats::known_devices(world.topology.get(), *world.departures);
  if (world.cluster) std::ranges::move(world.cluster->known_devices(), std::back_inserter(known));
  const formats::NameIndex names(std::move(known));
  std::set<std::string> ids;
  for (Job& job : running) {
    if (ids.insert(job.id).second) entries_.push_back({std::move(job)});
  }
  for (const Entry& entry : earlier != nullptr ? std::span(earlier->entries_) : std::span<const Entry>()) {
    if (!ids.contains(entry.job.id) && time - entry.ended_at.value_or(time) < kGraceAfterAJob)
      entries_.push_back({entry.job, {}, "", entry.ended_at.value_or(time)});
  }
  bool lacks_nodes = false;
  for (Entry& entry : entries_) {
    std::vector<Guid> adapters;
    std::vector<std::string> missing;
    for (const std::string& node : formats::expand_hostlist(entry.job.nodes).value_or(std::vector<std::string>())) {
      const formats::NameIndex::Matches matches = names.by_name(to_lower(node));
      for (const formats::KnownDevice* match : matches) adapters.push_back(match->identity.guid);
      if (matches.empty()) missing.push_back(node);
    }
    entry.hosts = reach_.prepare(std::move(adapters));
    entry.missing_nodes = formats::fold_hostlist(missing);
    lacks_nodes = lacks_nodes || !missing.empty();
  }
  if (lacks_nodes) remark_ = "some jobs' nodes are not on the fabric" + names.remark_on_factory_names();
}

const Job* JobMap::find_running(std::string_view id) const {
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.job.has_id(id) && !entry.ended_at; });
  return found != entries_.end() ? &found->job : nullptr;
}

std::vector<TouchedJob> JobMap::jobs_at(const Place& place) const {
  std::vector<TouchedJob> touched;
  for (const Entry& entry : entries_) {
    const auto exposure = entry.ended_at ? std::nullopt : reach_.exposure_of(entry.hosts, place);
    if (exposure) touched.push_back({entry.job.id, entry.job.user, *exposure});
  }
  return touched;
}

void JobMap::add_jobs_of(const std::vector<Guid>& adapters, std::vector<TouchedJob>& jobs) const {
  if (adapters.empty()) return;
  const std::set<Guid> hurt(adapters.begin(), adapters.end());
  for (const Entry& entry : entries_) {
    if (entry.ended_at || std::ranges::none_of(entry.hosts.adapters, [&](Guid guid) { return hurt.contains(guid); }))
      continue;
    std::erase_if(jobs, [&](const TouchedJob& job) { return job.id == entry.job.id; });
    jobs.push_back({entry.job.id, entry.job.user, Exposure::direct});
  }
}

std::vector<TouchedJob> JobMap::all_running() const {
  std::vector<TouchedJob> touched;
  for (const Entry& entry : entries_) {
    if (!entry.ended_at) touched.push_back({entry.job.id, entry.job.user, Exposure::subnet});
  }
  return touched;
}

std::vector<std::string> JobMap::ids_hurt_by(const Event& event) const {
  const Check* check = find_check(event.check);
  const bool hurts_all = check != nullptr && check->harm == Harm::subnet;
  if (event.type == event_type::kExporterStarted || (hurts_all && check->highest == Severity::info)) return {};
  std::vector<std::string> ids;
  for (const Entry& entry : entries_) {
    if (hurts_all || reach_.exposure_of(entry.hosts, event.place)) ids.push_back(entry.job.id);
  }
  return ids;
}

std::optional<Doubt> JobsState::doubt(const state::World& world) const {
  if (!world.watch.reads_jobs || are_known()) return std::nullopt;
  return Doubt{DoubtCode::jobs_unknown,
               {},
               "the running jobs are not known: " + (error ? error->message : "Slurm has not been asked yet")};
}

}  // namespace ibx::analysis
