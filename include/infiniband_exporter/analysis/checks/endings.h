#pragma once

#include "infiniband_exporter/analysis/checks/context.h"
#include "infiniband_exporter/model/finding.h"

// The ends of findings that follow from what became of their place, whichever check raised them.
namespace ibx::analysis {

// A device that the finding is about was exchanged in the latest update. What is still wrong there is a new finding.
bool was_replaced(const Finding& finding, const CheckContext& context);

// For a finding whose check has neither found it again nor ended it. None: it stands.
std::optional<EndReason> end_by_place(const Finding& finding, const CheckContext& context);

// The finding's place has a cable with another serial number now.
bool has_new_cable(const Finding& finding, const state::World& world);

}  // namespace ibx::analysis
