#pragma once

#include "infiniband_exporter/fabric/topology.h"

namespace ibx::fabric {

// Of lost links, and of vanished devices. Past it the oldest are forgotten first.
inline constexpr std::size_t kMostRemembered = 65536;

// Fills `next.lost_links` and `next.vanished` with what `previous` (which may be null) had or remembered, and
// `next` lacks. Lost links that discovery itself put into `next` count too. A device whose place has been taken
// by another of the same name was replaced, and a cable that now ends elsewhere was moved: neither is kept.
void remember(Topology& next, const Topology* previous, Duration forget_after);

}  // namespace ibx::fabric
