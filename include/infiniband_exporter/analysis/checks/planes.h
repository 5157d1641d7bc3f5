#pragma once

#include "infiniband_exporter/analysis/checks/diagnose.h"
#include "infiniband_exporter/analysis/checks/table.h"

// On XDR the checks see each plane as a link, and each chip as a switch. These make cables and chassis of them.
namespace ibx::analysis {

// For link_degraded: cables that are up on some planes only.
void judge_planes(const CheckContext& context, CheckResult& result);

// For device_unresponsive: chassis that lack a chip which no memory knows.
void judge_chips(const CheckContext& context, CheckResult& result);

// Leaves one finding of a check for each cable and each chassis.
void fold_planes(const CheckContext& context, std::vector<Finding>& findings, std::vector<EndedFinding>& left_out);

}  // namespace ibx::analysis
