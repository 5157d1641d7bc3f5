#pragma once

#include <set>

#include "infiniband_exporter/state/world.h"

// Which ports have lost their link, in a reading that the store has yet to take.
namespace ibx::state {

using PortIds = std::set<std::pair<Guid, std::uint8_t>>;

PortIds ports_gone_down(const World& world, const FabricReading& reading);
PortIds ports_gone_down(const World& world, const Topology& discovered);

}  // namespace ibx::state
