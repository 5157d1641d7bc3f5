#pragma once

#include <string>

#include "infiniband_exporter/app/observer.h"

// The JSON of /api/v1/ and of `check`. docs/api.md describes it. All of it is ASCII, and so safe in a terminal.
namespace ibx::app {

std::string findings_json(const Observation& observation, const diagnosis::Report& report);
bool write_topology_json(const Observation& observation, const metrics::Sink& sink);
std::string host_json(const Observation& observation);

}  // namespace ibx::app
