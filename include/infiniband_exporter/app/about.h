#pragma once

#include <string>

#include "infiniband_exporter/app/config.h"

namespace ibx::app {

// The host, the version, and the settings that the page explains. No path and no secret.
std::string about_json(const Config& config);

// It differs for each run, and so lets a head know itself among its members, and Prometheus match the two.
const std::string& process_id();

}  // namespace ibx::app
