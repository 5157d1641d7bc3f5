#pragma once

#include "infiniband_exporter/state/cluster.h"

namespace ibx::analysis {

// What only the LLDP neighbours of many hosts together can show.

std::vector<Finding> find_misplaced_rails(const state::Cluster& cluster, WallTime now);

// Makes one finding of the links that several hosts have lost at one switch together, and returns those.
std::vector<Finding> fold_switch_failures(std::vector<Finding>& findings);

bool lacks_link(const Finding& finding);

}  // namespace ibx::analysis
