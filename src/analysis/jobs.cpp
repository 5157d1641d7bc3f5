#include "infiniband_exporter/analysis/jobs.h"

#include <algorithm>

#include "infiniband_exporter/analysis/digest.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {
namespace {

constexpr Duration kGraceAfterAJob = 3min;
constexpr std::string_view kDoubtAboutJobs = "the running jobs are not known";

// Hosts of which every link is gone, or is only in the plan.
std::vector<std::string> hosts_without_link(const std::vector<Guid>& adapters, const formats::Places& places,
                                            const state::World& world) {
  std::map<std::string, bool> is_linked;
  for (const Identity& planned : world.plan_match ? std::span(world.plan_match->absent) : std::span<const Identity>()) {
    if (places.touches(place_of(planned)))
      is_linked.emplace(planned.host_name().empty() ? planned.name : planned.host_name(), false);
  }
  for (const Guid guid : adapters) {
    const auto index = world.topology ? world.topology->find(guid) : std::nullopt;
    const Device* present = index ? &world.topology->devices[*index] : nullptr;
    const VanishedDevice* vanished = world.departures->find_device(guid);
    if (present == nullptr && vanished == nullptr) continue;
    const Identity& device = present != nullptr ? static_cast<const Identity&>(*present) : vanished->identity;
    bool& linked = is_linked[device.host_name().empty() ? device.name : std::string(device.host_name())];
    for (const Port& port : present != nullptr ? std::span(present->ports) : std::span<const Port>())
      linked = linked || (port.has_peer() && world.state_of(port.peer, *world.topology->devices[port.peer].find_port(
                                                                           port.peer_port)) != PortState::down);
  }
  std::vector<std::string> names;
  for (const auto& [name, linked] : is_linked) {
    if (!linked) names.push_back(name);
  }
  return names;
}

bool hurts_whole_subnet(const Finding& finding) {
  return finding.check.starts_with("sm_") || finding.check == "duplicate_address" ||
         finding.check == "counters_unreachable";
}

}  // namespace

JobMap::JobMap(std::vector<Job> running, const state::World& world, const JobMap* earlier)
    : time(world.time), reach_(world) {
  const formats::NameIndex names(formats::known_devices(world.topology.get(), *world.departures));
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
      std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.job.id == id && !entry.ended_at; });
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

std::vector<std::string> JobMap::ids_at(const Place& place) const {
  std::vector<std::string> ids;
  for (const Entry& entry : entries_) {
    if (reach_.exposure_of(entry.hosts, place)) ids.push_back(entry.job.id);
  }
  return ids;
}

std::string JobsState::doubt(const state::World& world) const {
  if (!world.watch.reads_jobs || (map && !error)) return "";
  return fmt::format("{}: {}", kDoubtAboutJobs, error ? error->message : "Slurm has not been asked yet");
}

Result<Report> report_for(const std::string& nodes, const state::World& world, const Report& whole) {
  const formats::NameIndex names(state::known_devices(world));
  const auto places = formats::Places::parse_some(nodes, names);
  if (!places) return fail(places.error());
  Reach reach(world);
  const Reach::Hosts hosts = reach.prepare(places->guids());
  const auto expose = [&](Finding& finding) {
    const bool is_own = places->touches(finding.place) || (finding.place.is_local() && places->names_local_adapter());
    finding.exposure = hurts_whole_subnet(finding) ? Exposure::subnet
                       : is_own                    ? Exposure::direct
                                                   : reach.exposure_of(hosts, finding.place);
    // To the fabric a host's link is only news; to the host it is a rail.
    if (is_own && finding.check == "link_down") finding.severity = Severity::warning;
    return !finding.exposure;
  };
  Report report = whole;
  for (Finding& finding : std::exchange(report.findings, {})) {
    if (!expose(finding)) report.findings.push_back(std::move(finding));
  }
  for (auto& entry : std::exchange(report.silenced, {})) {
    if (!expose(entry.first)) report.silenced.push_back(std::move(entry));
  }
  sort_findings(report.findings);
  std::erase_if(report.doubts, [](const std::string& doubt) { return doubt.starts_with(kDoubtAboutJobs); });
  if (const auto& unknown = places->unknown(); !unknown.empty())
    report.doubts.push_back(fmt::format("not on the fabric: {}; {}", formats::fold_hostlist(unknown),
                                        names.suggest(formats::folded(unknown.front()))));
  if (const auto lost = hosts_without_link(hosts.adapters, *places, world); !lost.empty())
    report.doubts.push_back("no longer on the fabric: " + formats::fold_hostlist(lost));
  return report;
}

}  // namespace ibx::analysis
