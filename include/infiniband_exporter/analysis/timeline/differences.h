#pragma once

#include "infiniband_exporter/model/event.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::analysis {

// What has changed between two readings of a fabric, each thing once. `events` are the timeline's for those two.
std::vector<Event> differences(const state::World& before, const state::World& after, std::vector<Event> events);

}  // namespace ibx::analysis
