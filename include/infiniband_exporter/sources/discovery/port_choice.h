#pragma once

#include "infiniband_exporter/mad/local_port.h"
#include "infiniband_exporter/model/backend_options.h"

namespace ibx::sources {

// This host's ports. Those that manage NVSwitches are marked, unless `options` names a device.
std::vector<mad::LocalCandidate> fabric_ports(const BackendOptions& options);

// Applies --fabric.p-key and --fabric.service-level to the topology's local port.
Result<Topology> with_chosen_partition(Topology topology, const BackendOptions& options);

// Left to themselves the tools take the first active port. Where that manages NVSwitches, this names another.
Result<BackendOptions> with_port_for_the_tools(BackendOptions options);

// The port from which a discovery would start now, with its partition.
Result<LocalPort> port_to_use(const BackendOptions& options);

}  // namespace ibx::sources
