#pragma once

#include "infiniband_exporter/model/topology.h"

namespace ibx {

// A director is one chassis with leaf and spine chips, each of which is a switch to the fabric.
// By DeviceIndex: the first chip of a device's director. None for a device that is in no director.
std::vector<std::optional<DeviceIndex>> find_directors(const Topology& topology);

}  // namespace ibx
