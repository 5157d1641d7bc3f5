#pragma once

#include <future>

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

// Calls port_to_use() on a thread of its own, since reading sysfs can hang with an adapter's firmware. A call that has
// not returned is waited for again, and not repeated. Not thread-safe.
class PortChooser {
 public:
  Result<LocalPort> choose(const BackendOptions& options, const Cancelled& cancelled);

 private:
  std::future<Result<LocalPort>> pending_;
};

}  // namespace ibx::sources
