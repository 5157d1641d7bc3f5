#pragma once

#include "infiniband_exporter/fabric/mad_engine.h"

namespace ibx::fabric {

// Looks behind each port that is up and has no peer, for as long as the deadline allows. A peer that answers
// after all with a GUID found elsewhere is a clash (libibnetdisc merges such twins). For one that stays silent,
// the subnet manager's records may still say who it is; that becomes a lost link.
void identify_silent_peers(Topology& topology, MadEngine& engine, Time deadline);

}  // namespace ibx::fabric
