#pragma once

#include "infiniband_exporter/model/trace.h"
#include "infiniband_exporter/state/world.h"

// What the operands of `path` and `routes` mean.
namespace ibx::analysis {

// There and back, for each pair of like-named adapters.
Result<std::vector<Trace>> plan_traces(const state::World& world, const std::string& from, const std::string& to);

Result<DeviceIndex> find_switch(const state::World& world, const std::string& place);

}  // namespace ibx::analysis
