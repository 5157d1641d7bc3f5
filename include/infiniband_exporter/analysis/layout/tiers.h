#pragma once

#include <optional>
#include <vector>

#include "infiniband_exporter/model/topology.h"

namespace ibx::analysis {

// By DeviceIndex: for a switch, how many hops it is from the nearest leaf; none for other devices.
std::vector<std::optional<unsigned>> find_tiers(const Topology& topology);

}  // namespace ibx::analysis
