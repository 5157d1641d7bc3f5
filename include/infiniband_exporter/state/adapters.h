#pragma once

#include "infiniband_exporter/state/world.h"

namespace ibx::state {

// The host after one more reading. An adapter keeps its record when it is renamed, and one that the host relied on
// keeps it when it is gone.
HostRecord with_reading(HostRecord host, const host::HostReading& reading, const Watch& watch,
                        Transitions& transitions);

// Works out the role of each port that was read. Returns whether any changed.
bool assign_roles(std::vector<AdapterRecord>& adapters, Duration forget_after);

}  // namespace ibx::state
