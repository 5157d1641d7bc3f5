#include "infiniband_exporter/analysis/verdict.h"

#include <algorithm>

#include "infiniband_exporter/analysis/digest.h"
#include "infiniband_exporter/analysis/footprint.h"
#include "infiniband_exporter/analysis/paths.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {
namespace {

constexpr std::array<std::string_view, 4> kStatusNames{"ok", "warning", "critical", "unknown"};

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

void add_gaps(const Gaps& gaps, const Footprint* footprint, Verdict& verdict) {
  for (const Doubt& doubt : gaps.general) {
    if (footprint == nullptr || !doubt.place.is_local() || footprint->includes_this_host())
      verdict.doubts.push_back(doubt);
  }
  std::vector<const UnreadDevice*> needed;
  for (const UnreadDevice& device : gaps.devices) {
    if (footprint == nullptr || footprint->exposure_of(device.place)) needed.push_back(&device);
  }
  std::ranges::move(doubts_about(needed), std::back_inserter(verdict.doubts));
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

std::string_view to_string(Status status) { return kStatusNames.at(static_cast<std::size_t>(status)); }

std::optional<Status> parse_status(std::string_view name) {
  const auto* found = std::ranges::find(kStatusNames, name);
  return found != kStatusNames.end() ? std::optional(static_cast<Status>(found - kStatusNames.begin())) : std::nullopt;
}

Status worse_of(Status one, Status other) {
  for (const Status status : {Status::critical, Status::warning, Status::unknown}) {
    if (one == status || other == status) return status;
  }
  return Status::ok;
}

const formats::NameIndex& Judge::names() {
  if (!names_) names_.emplace(state::known_devices(*situation_.world));
  return *names_;
}

Reach& Judge::reach() {
  if (!reach_) reach_.emplace(*situation_.world);
  return *reach_;
}

Result<Scope> Judge::scope_of(std::string_view places) {
  return formats::Places::parse_some(places, names()).map([](formats::Places found) {
    return Scope{std::move(found)};
  });
}

Verdict Judge::judge_job(const Job& job) {
  auto scope = scope_of(job.nodes);
  if (!scope) return {.doubts = {{DoubtCode::unknown_place, {}, scope.error().message}}};
  scope->suggests_names = false;
  return judge(*scope);
}

Verdict Judge::judge(const Scope& scope) {
  const state::World& world = *situation_.world;
  std::optional<Footprint> footprint;
  if (scope.places || scope.paths != nullptr) footprint.emplace(world, reach(), scope);

  Verdict verdict;
  add_findings(*situation_.report, footprint ? &*footprint : nullptr, verdict);
  add_gaps(situation_.report->gaps, footprint ? &*footprint : nullptr, verdict);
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
  } else if (auto doubt = situation_.jobs.doubt(world)) {
    verdict.doubts.push_back(std::move(*doubt));
  }
  const bool is_broken = scope.paths != nullptr && judge_paths(world, *scope.paths, verdict);

  const Severity worst = verdict.findings.empty() ? Severity::info : verdict.findings.front().severity;
  verdict.status = is_broken || worst == Severity::critical ? Status::critical
                   : worst == Severity::warning             ? Status::warning
                   : verdict.doubts.empty()                 ? Status::ok
                                                            : Status::unknown;
  return verdict;
}

}  // namespace ibx::analysis
