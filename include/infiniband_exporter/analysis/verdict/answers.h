#pragma once

#include "infiniband_exporter/analysis/explain/explanation.h"
#include "infiniband_exporter/analysis/verdict/verdict.h"
#include "infiniband_exporter/answers/verdict.h"

namespace ibx::analysis {

// What the analysis has decided, in the form in which routes and commands give it.

answers::Finding answer_of(const Finding& finding);
// For what is found only on request, and so has no row in the table of checks.
answers::Finding finding_of_no_place(std::string_view check, Severity severity, WallTime since,
                                     const std::string& summary);
answers::Silence answer_of(const formats::SilenceRule& rule);
answers::Verdict answer_of(const Verdict& verdict);
answers::Explanation answer_of(const Crash& crash, const Explanation& explanation);
answers::Report answer_of(const Snapshot& snapshot, const Verdict& verdict, Time now,
                          std::span<const Event> recent_events = {});

// Each host of a RoCE cluster sees only its own end. The answer with the best proof stands, and the others add to it.
// There must be at least one.
answers::Explanation merge_explanations(std::vector<answers::Explanation> parts, std::size_t silent_daemons);

// For exit codes. An explanation is `ok` if it has a cause, whatever that is.
Status status_of_explanation(const answers::Explanation& answer);
Status status_of_probe(bool has_succeeded, bool is_conclusive);

// The cables that a plan made of today's fabric would take for right, and that are not.
std::vector<std::string> describe_misplaced_cables(const Report& report);

answers::Report::Checked count_checked(const state::World& world);

inline double age_in_seconds(const state::World& world, Time now) {
  return to_seconds(now - world.oldest_reading().value_or(now));
}

}  // namespace ibx::analysis
