#pragma once

#include <string>

#include "infiniband_exporter/app/config.h"

namespace ibx::app {

// The host, the version, and the settings that the page explains. No path and no secret.
std::string about_json(const Config& config);

}  // namespace ibx::app
