#pragma once

#include "infiniband_exporter/analysis/checks/options.h"
#include "infiniband_exporter/state/physical.h"

namespace ibx::analysis {

// What NVIDIA's limits depend on, besides what the port's own counters show.
struct LinkKind {
  Speed speed = Speed::unknown;
  std::uint16_t model = 0;  // Of the device that receives.
  bool is_copper = false;   // False if it is not known, which gives the higher limit.
};

// The evidence of a fault, "" for none, or nothing if the port has not counted for long enough to tell.
std::optional<std::string> judge_bit_errors(const state::PhyRecord& phy, LinkKind link, const Options& options);

}  // namespace ibx::analysis
