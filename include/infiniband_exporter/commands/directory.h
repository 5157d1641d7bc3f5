#pragma once

#include "infiniband_exporter/api/events.h"
#include "infiniband_exporter/app/config.h"

namespace ibx::app {

// For a command that works on --state.directory, whether or not a daemon has it open. Reading the worlds takes a moment
// on a large fabric, so it can be left out.
Result<api::Past> open_directory(const Config& config, bool with_worlds = true);

// Lines that say when nobody was watching, from `watched_since` and `gaps`. Empty if someone always was.
std::string describe_gaps(const api::Json& answer);
// An RFC 3339 time of an answer, in local time.
std::string local_time_at(const api::Json& object, const char* key);

}  // namespace ibx::app
