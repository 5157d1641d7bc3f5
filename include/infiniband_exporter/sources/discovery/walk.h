#pragma once

#include "infiniband_exporter/mad/service.h"
#include "infiniband_exporter/model/backend_options.h"

namespace ibx::sources {

inline constexpr Duration kLongestDiscovery = 15min;

// A whole discovery on the exporter's own MAD engine. Returns a finished topology without names.
Result<Topology> walk_fabric(mad::Service& service, const LocalPort& port, const BackendOptions& options,
                             const Cancelled& cancelled);

}  // namespace ibx::sources
