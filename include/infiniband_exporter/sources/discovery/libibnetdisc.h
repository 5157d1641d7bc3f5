#pragma once

#include <span>
#include <string>

#include "infiniband_exporter/base/periodic.h"
#include "infiniband_exporter/model/backend_options.h"
#include "infiniband_exporter/model/topology.h"

// libibnetdisc leaks on every call, cannot be cancelled and can crash on a fabric that changes under it, so it
// runs in a short-lived child. The child is this binary executed again: a bare fork would share our MAD state.
namespace ibx::sources {

inline constexpr std::string_view kDiscoveryCommand = "internal-discover";

inline constexpr std::string_view kNeedsOneKey =
    "--fabric.m-key-file has an M_Key for each port, and libibnetdisc can use only one; drop --fabric.discovery";

Result<Topology> discover_in_child(const BackendOptions& options, const Cancelled& cancelled);

// The child's main(), given the arguments after kDiscoveryCommand.
int run_discovery_child(std::span<const std::string> arguments);

// What the child does.
Result<Topology> discover_with_libibnetdisc(const BackendOptions& options);

// Calls `beat` after each `tick` in which the calling thread has done some work, for as long as the result lives.
Periodic beat_while_working(Duration tick, std::function<void()> beat);

}  // namespace ibx::sources
