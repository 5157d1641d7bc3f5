#include "infiniband_exporter/analysis/timeline/timeline.h"

namespace ibx::analysis {
namespace {

std::string describe_end(const EndedFinding& ended) {
  switch (ended.reason) {
    case EndReason::repaired:
      return "cleared";
    case EndReason::superseded:
      return "gave way to " + (ended.successor.empty() ? "another finding" : ended.successor);
    default:
      return fmt::format("ended ({})", to_string(ended.reason));
  }
}

}  // namespace

std::vector<Event> events_between(const std::vector<Finding>& before, const Report& after, WallTime now) {
  std::map<Finding::Key, const Finding*> earlier;
  for (const Finding& finding : before) earlier.emplace(finding.key(), &finding);
  std::vector<Event> events;
  for (const EndedFinding& ended : after.ended) {
    const Finding& finding = ended.finding;
    earlier.erase(finding.key());
    events.push_back({.time = now,
                      .type = std::string(event_type::kFindingCleared),
                      .check = finding.check,
                      .place = finding.place,
                      .summary = fmt::format("{} {} after {}: {}", finding.check, describe_end(ended),
                                             spell_duration(now - finding.since), finding.place.describe()),
                      .reason = std::string(to_string(ended.reason))});
  }
  const std::vector<Finding> standing = after.standing();
  for (const Finding& finding : standing) {
    const bool is_silenced = &finding >= standing.data() + after.findings.size();
    const auto known = earlier.extract(finding.key());
    if (known && known.mapped()->severity >= finding.severity) continue;
    events.push_back({now, std::string(event_type::kFindingRaised), finding.check, finding.place,
                      fmt::format("{} {}{}: {}", to_string(finding.severity), finding.check,
                                  is_silenced ? " (silenced)" : "", finding.summary())});
  }
  return events;
}

}  // namespace ibx::analysis
