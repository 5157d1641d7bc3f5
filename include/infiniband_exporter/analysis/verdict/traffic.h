#pragma once

#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/analysis/verdict/jobs.h"
#include "infiniband_exporter/answers/verdict.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::analysis {

// Of these adapters and hosts, between their last two readings. A switch's port counts for its adapter, and a host's
// daemon for what the fabric does not show.
answers::Traffic traffic_of(const state::World& world, const std::vector<Guid>& adapters);

// Adds a finding if the job runs on several nodes, and moves next to nothing.
inline constexpr const char* kIdleJob = "job_idle";
void check_for_idle_job(const state::World& world, const Options& options, const Job& job,
                        const answers::Traffic& traffic, answers::Verdict& verdict);

}  // namespace ibx::analysis
