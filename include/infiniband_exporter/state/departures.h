#pragma once

#include "infiniband_exporter/model/departures.h"

namespace ibx::state {

// Of lost links, and of vanished devices. Past it the oldest are forgotten first.
inline constexpr std::size_t kMostRemembered = 65536;

// What `previous` had or `known` lists, and `next` lacks. Silent peers that discovery itself named count too. A device
// whose place has been taken by another of the same name was replaced, and a cable that now ends elsewhere was moved:
// neither is kept.
Departures find_departures(const Topology& next, const Topology& previous, const Departures& known);

// None if nothing left at or before `moment`.
std::optional<Departures> without_those_before(const Departures& departures, Time moment);

}  // namespace ibx::state
