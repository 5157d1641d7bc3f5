#pragma once

#include "infiniband_exporter/app/config.h"

namespace ibx::app {

// The body of a route such as "/api/v1/events". Parameters without a value are left out.
Result<std::string> fetch(const Remote& remote, const std::string& route, const Parameters& parameters = {});

}  // namespace ibx::app
