#pragma once

#include "infiniband_exporter/analysis/checks/context.h"
#include "infiniband_exporter/analysis/checks/diagnose.h"

namespace ibx::analysis {

// Makes of what the checks found what a person should read: causes without their consequences, silenced findings
// apart, a lost host as one finding, and what matters first. Returns the findings that others now stand for.
std::vector<EndedFinding> consolidate(const CheckContext& context, Report& report);

void sort_findings(std::vector<Finding>& findings);

// "line 3: nod12" for each entry of --findings.silences that holds and names something unknown.
std::vector<std::string> unmatched_silences(const state::World& world);

}  // namespace ibx::analysis
