#pragma once

#include "infiniband_exporter/answers/verdict.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::analysis {

// Of these adapters and hosts, between their last two readings. A switch's port counts for its adapter, and a host's
// daemon for what the fabric does not show.
answers::Traffic traffic_of(const state::World& world, const std::vector<Guid>& adapters);

// The finding for a job on several nodes that moves next to nothing.
inline constexpr const char* kIdleJob = "job_idle";
std::optional<answers::Finding> find_idle_job(const state::World& world, const std::string& id, std::string_view nodes,
                                              const answers::Traffic& traffic);

}  // namespace ibx::analysis
