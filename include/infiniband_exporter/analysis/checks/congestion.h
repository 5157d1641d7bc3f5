#pragma once

#include "infiniband_exporter/state/world.h"

namespace ibx::analysis {

// A port of the fabric that waits to send for longer than the threshold.
struct Waiting {
  DeviceIndex device = 0;
  std::uint8_t port = 0;
  double ticks_per_second = 0;
  bool drops = false;
  std::string evidence{};
};

struct CongestionRoot {
  Place place{};
  std::string evidence{};
  bool drops = false;
};

// Waiting spreads against the traffic, so each waiting port is put down to the nearest end of a chain of them.
std::vector<CongestionRoot> find_congestion_roots(const state::World& world, const std::vector<Waiting>& waiting);

}  // namespace ibx::analysis
