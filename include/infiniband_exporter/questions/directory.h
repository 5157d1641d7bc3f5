#pragma once

#include "infiniband_exporter/analysis/timeline/record_source.h"
#include "infiniband_exporter/app/config.h"

namespace ibx::app {

// For a command that works on --state.directory, whether or not a daemon has it open. Reading the worlds takes a moment
// on a large fabric, so it can be left out.
Result<analysis::RecordSource> open_directory(const Config& config, bool with_worlds = true);

}  // namespace ibx::app
