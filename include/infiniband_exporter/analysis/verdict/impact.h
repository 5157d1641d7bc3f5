#pragma once

#include "infiniband_exporter/analysis/verdict/verdict.h"

namespace ibx::analysis {

// A switch that has lost several uplinks, and with them half of its bandwidth or more.
struct StarvedSwitch {
  const Device* device = nullptr;
  double share_left = 0;
  std::vector<const Finding*> lost{};
};

std::vector<StarvedSwitch> find_starved_switches(const state::World& world, const Verdict& verdict);

}  // namespace ibx::analysis
