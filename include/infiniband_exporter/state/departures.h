#pragma once

#include <optional>

#include "infiniband_exporter/model/departures.h"

namespace ibx::state {

// Of lost links, and of vanished devices. Past it the oldest are forgotten first.
inline constexpr std::size_t kMostRemembered = 65536;

struct Comparison {
  Departures departures;
  std::vector<Replacement> replacements;
};

// What `previous` had or `known` lists, and `next` lacks. Silent peers that discovery itself named count too.
//
// Three things are not kept: a cable that now ends elsewhere, a switch whose ports all have other cables, and a device
// that was replaced. A replaced device's cables that are still missing are then expected at its successor.
Comparison compare_topologies(const Topology& next, const Topology& previous, const Departures& known);

// Both lists together. Where both know a place, the first counts.
Departures merged(const Departures& first, const Departures& second);

// How long a departure is remembered.
struct Lifetimes {
  // Of this host's own adapters, ports and rates. A node must not pass for healthy because it has been broken for long.
  Duration of_own_adapters() const { return of_switches.value_or(kLongestDuration); }

  Duration of_hosts = 24h;
  std::optional<Duration> of_switches{};  // And of routers, and of the links between them. None: for good.
};

struct Expiry {
  Departures kept;
  Departures expired;
};

// None if nothing has expired.
std::optional<Expiry> expire(const Departures& departures, const Lifetimes& lifetimes, Time now);

}  // namespace ibx::state
