#pragma once

#include "infiniband_exporter/answers/json.h"
#include "infiniband_exporter/state/cluster.h"

namespace ibx::app {

// The members' adapters and the switches that they have heard by LLDP, as `devices` and `links` of /api/v1/topology.
// A switch's ports are numbered in the order of their names.
void write_neighbor_map(const state::Cluster& cluster, const std::function<void(const answers::Json&)>& add_device,
                        const std::function<void(const answers::Json&)>& add_link);

}  // namespace ibx::app
