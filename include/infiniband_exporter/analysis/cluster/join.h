#pragma once

#include "infiniband_exporter/analysis/checks/diagnose.h"

namespace ibx::analysis {

// Adds the members' findings to those of the checks, so that one cause is one finding, and follows this process's
// silences. `standing` are all findings from before.
void join_members(const state::World& world, const std::vector<Finding>& standing, Report& report);

}  // namespace ibx::analysis
