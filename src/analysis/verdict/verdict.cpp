#include "infiniband_exporter/analysis/verdict/verdict.h"

#include <algorithm>

#include "infiniband_exporter/analysis/checks/consolidate.h"
#include "infiniband_exporter/analysis/cluster/member_verdicts.h"
#include "infiniband_exporter/analysis/layout/paths.h"
#include "infiniband_exporter/analysis/verdict/footprint.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {
namespace {

// `footprint` is null for the scope of everything.
void add_findings(const Report& report, const Footprint* footprint, Verdict& verdict) {
  const auto as_it_hurts = [&](const Finding& finding) -> std::optional<Finding> {
    const auto exposure = footprint != nullptr ? footprint->exposure_of(finding) : std::nullopt;
    if (footprint != nullptr && !exposure) return std::nullopt;
    Finding exposed = finding;
    exposed.exposure = exposure;
    if (exposure) exposed.severity = severity_for(finding, *exposure);
    return exposed;
  };
  for (const Finding& finding : report.findings) {
    if (auto exposed = as_it_hurts(finding)) verdict.findings.push_back(std::move(*exposed));
  }
  for (const auto& [finding, rule] : report.silenced) {
    if (auto exposed = as_it_hurts(finding)) verdict.silenced.push_back({std::move(*exposed), rule});
  }
  if (footprint != nullptr) sort_findings(verdict.findings);
}

void add_gaps(const CoverageTable& coverage_table, const Footprint* footprint, Verdict& verdict) {
  for (const Doubt& doubt : coverage_table.general) {
    if (footprint == nullptr || !doubt.place.is_local() || footprint->includes_this_host())
      verdict.doubts.push_back(doubt);
  }
  std::vector<const Gap*> needed;
  for (const Gap& gap : coverage_table.gaps) {
    if (footprint == nullptr || footprint->exposure_of(gap.place)) needed.push_back(&gap);
  }
  std::ranges::move(doubts_about(needed), std::back_inserter(verdict.doubts));
}

// A shard's verdict on everything is about its own devices. Any other scope needs the counters of all of its own.
void add_coverage(const state::World& world, const CoverageTable& coverage_table, const Footprint* footprint,
                  std::set<const state::Member*>& members, Verdict& verdict) {
  verdict.coverage.add(coverage_table.of_no_place);
  if (footprint == nullptr || footprint->includes_this_host()) verdict.coverage.add(coverage_table.of_this_host);
  const Shard& shard = world.watch.shard;
  std::vector<Place> of_other_shards;
  std::vector<std::string> names;
  for (DeviceIndex index = 0; index < coverage_table.by_device.size(); ++index) {
    const Device& device = world.topology->devices[index];
    if (footprint != nullptr && !footprint->includes(device)) continue;
    verdict.coverage.add(coverage_table.by_device[index]);
    if (footprint == nullptr || shard.owns(device.guid) || !world.agenda.groups_for(device).has(Group::base)) continue;
    const state::Member* other = world.cluster ? world.cluster->shard_of(device.guid) : nullptr;
    if (other != nullptr)
      members.insert(other);
    else
      names.push_back(of_other_shards.emplace_back(place_of(device)).describe());
  }
  if (names.empty()) return;
  verdict.doubts.push_back(
      {DoubtCode::other_shard, of_other_shards.front(),
       fmt::format("this is shard {}/{}, and other shards read {}", shard.number, shard.count, join_some(names))});
}

Status status_of_lists(const Verdict& verdict) {
  const Severity worst = verdict.findings.empty() ? Severity::info : verdict.findings.front().severity;
  return status_of(worst, !verdict.doubts.empty());
}

// Returns whether some traffic cannot get through.
bool judge_paths(const state::World& world, const Traces& paths, Verdict& verdict) {
  bool is_broken = std::ranges::any_of(paths.round_trips, [](const auto& end) { return !end.second; });
  const std::vector<Device>& devices = world.topology->devices;
  for (const Trace& trace : paths.traces) {
    if (trace.ending == Trace::Ending::unfinished) {
      verdict.doubts.push_back(
          {DoubtCode::path_unfinished, place_of(devices[trace.last]),
           fmt::format("time ran out on the way from {} to {}", devices[trace.from].name, devices[trace.to].name)});
    }
    is_broken = is_broken || is_dead_end(world, trace);
  }
  for (const AbsentRail& rail : paths.absent_rails) {
    if (rail.absent.guid == 0)
      verdict.doubts.push_back({DoubtCode::no_link, place_of(rail.absent), describe_problem(rail)});
    is_broken = is_broken || rail.absent.guid != 0;
  }
  return is_broken;
}

}  // namespace

Status worse_of(Status one, Status other) {
  for (const Status status : {Status::critical, Status::warning, Status::unknown}) {
    if (one == status || other == status) return status;
  }
  return Status::ok;
}

Status status_of(Severity worst, bool has_doubts) {
  if (worst != Severity::info) return worst == Severity::critical ? Status::critical : Status::warning;
  return has_doubts ? Status::unknown : Status::ok;
}

Verdict without_members(Verdict verdict) {
  std::erase_if(verdict.findings, [](const Finding& finding) { return finding.is_joined; });
  std::erase_if(verdict.silenced, [](const SilencedFinding& entry) { return entry.finding.is_joined; });
  std::erase_if(verdict.doubts, [](const Doubt& doubt) { return !doubt.place.host().empty(); });
  verdict.status = status_of_lists(verdict);
  return verdict;
}

std::vector<Subject> Verdict::not_checked() const {
  std::vector<Subject> subjects;
  for (const SubjectInfo& info : kSubjects) {
    if (coverage.at(info.subject, Coverage::State::read) == 0) subjects.push_back(info.subject);
  }
  return subjects;
}

const formats::NameIndex& Judge::names() {
  if (!names_) names_.emplace(state::known_devices(*snapshot_.world));
  return *names_;
}

Reach& Judge::reach() {
  if (!reach_) reach_.emplace(*snapshot_.world);
  return *reach_;
}

Result<Scope> Judge::scope_of(std::string_view places) {
  return formats::Places::parse_some(places, names()).map([](formats::Places found) {
    return Scope{std::move(found)};
  });
}

std::vector<Guid> Judge::adapters_of(std::string_view nodes) {
  std::vector<Guid> adapters;
  for (const std::string& node : formats::expand_hostlist(nodes).value_or(std::vector<std::string>())) {
    for (const formats::KnownDevice* match : names().by_name(to_lower(node))) adapters.push_back(match->identity.guid);
  }
  return adapters;
}

Verdict Judge::judge_job(const Job& job) {
  auto scope = scope_of(job.nodes);
  if (!scope) return {.doubts = {{DoubtCode::unknown_place, {}, scope.error().message}}};
  scope->suggests_names = false;
  return judge(*scope);
}

Verdict Judge::judge(const Scope& scope) {
  const state::World& world = *snapshot_.world;
  std::optional<Footprint> footprint;
  if (scope.places || scope.paths != nullptr) footprint.emplace(world, reach(), scope);

  Verdict verdict;
  add_findings(*snapshot_.report, footprint ? &*footprint : nullptr, verdict);
  add_gaps(snapshot_.report->coverage_table, footprint ? &*footprint : nullptr, verdict);
  if (scope.places && !scope.places->unknown().empty()) {
    const std::vector<std::string>& unknown = scope.places->unknown();
    verdict.doubts.push_back(
        {DoubtCode::unknown_place,
         {.name = unknown.front()},
         fmt::format("not on the fabric: {}{}", formats::fold_hostlist(unknown),
                     scope.suggests_names ? "; " + names().suggest(formats::folded(unknown.front())) : "")});
  }
  if (footprint) {
    footprint->add_doubts(verdict.doubts);
  } else if (auto doubt = snapshot_.jobs.doubt(world)) {
    verdict.doubts.push_back(std::move(*doubt));
  }
  std::set<const state::Member*> in_scope = footprint ? footprint->members() : std::set<const state::Member*>();
  add_coverage(world, snapshot_.report->coverage_table, footprint ? &*footprint : nullptr, in_scope, verdict);
  std::vector<const state::Member*> members(in_scope.begin(), in_scope.end());
  if (!footprint) {
    for (const state::Member& member : world.members()) members.push_back(&member);
  }
  add_members_to(verdict, snapshot_, members, !footprint);
  const bool is_broken = scope.paths != nullptr && judge_paths(world, *scope.paths, verdict);

  verdict.status = is_broken ? Status::critical : status_of_lists(verdict);
  return verdict;
}

}  // namespace ibx::analysis
