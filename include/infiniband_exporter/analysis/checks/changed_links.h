#pragma once

#include "infiniband_exporter/state/memory.h"

// On a healthy fabric nearly every link is unchanged: it is active, both ends have just been read as far as they are
// ours to read, and no counter of faults or of waiting has moved in the window. Such a link can show neither a finding
// nor an event, so the work on it is spared.
namespace ibx::analysis {

// The links that have changed, have a history, or end at one of the `standing` findings. One unchanged link is among
// them too, and shows a check that it had something to judge. In the order of edges_of().
std::vector<Edge> changed_edges(const state::World& world, const state::History& history,
                                std::span<const Finding> standing = {});

}  // namespace ibx::analysis
