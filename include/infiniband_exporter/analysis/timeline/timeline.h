#pragma once

#include "infiniband_exporter/analysis/checks/diagnose.h"
#include "infiniband_exporter/model/event.h"
#include "infiniband_exporter/state/link_values.h"
#include "infiniband_exporter/state/memory.h"

namespace ibx::analysis {

// What happened between two worlds: to devices, then to links, then to the subnet manager. Updates `history`, and
// adds the links' new link-downs and errors to `notes`.
std::vector<Event> events_between(const state::World& before, const state::World& after, state::History& history,
                                  std::vector<state::LinkNote>& notes);

// Which findings were raised or cleared.
std::vector<Event> events_between(const std::vector<Finding>& before, const Report& after, WallTime now);

}  // namespace ibx::analysis
