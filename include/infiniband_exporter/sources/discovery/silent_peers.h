#pragma once

#include "infiniband_exporter/mad/service.h"

namespace ibx::sources {

// Looks behind each port that is up and has no peer, for as long as the deadline allows. A peer that answers
// after all with a GUID found elsewhere is a clash (libibnetdisc merges such twins). For one that stays silent,
// the subnet manager's records may still say who it is.
void identify_silent_peers(Topology& topology, mad::Service& service, Time deadline);

}  // namespace ibx::sources
