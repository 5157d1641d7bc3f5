#pragma once

#include "infiniband_exporter/mad/service.h"

namespace ibx::sources {

// Asks the subnet manager who is behind each port whose peer ignores discovery, for three seconds at most.
void name_silent_peers(Topology& topology, mad::Service& service, const Cancelled& cancelled);

// For libibnetdisc, which merges two devices with one GUID. The cable of one of them then seems to have a silent peer.
void find_merged_twins(Topology& topology, mad::Service& service);

}  // namespace ibx::sources
