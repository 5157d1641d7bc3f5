#pragma once

#include "infiniband_exporter/analysis/explain/explanation.h"
#include "infiniband_exporter/app/config.h"

namespace ibx::app {

// How the command hands a daemon what it has read in a log. The unplaced lines stay with it.
std::string entries_as_json(const formats::JobLog& log);
Result<formats::JobLog> entries_from_json(std::string_view text);

// What a job's log, Slurm and the resolver say of a crash. `given` has the parameters of /api/v1/explain.
Result<analysis::Crash> describe_crash(const formats::JobLog& log, Parameters given, const Config& config,
                                       WallTime now);

}  // namespace ibx::app
