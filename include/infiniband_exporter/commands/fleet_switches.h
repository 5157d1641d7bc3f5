#pragma once

#include "infiniband_exporter/api/values.h"

// What only a whole fleet of RoCE hosts can show of its switches. Both take `hosts[]`, and may throw a Json::exception.
namespace ibx::app {

// Builds a topology from the hosts' neighbours, and gives each host that differs from its like a rail_mismatch.
void add_rail_mismatches(api::Json& hosts);

// One finding for each switch at which several hosts lost their links together. Their own get `folded`.
api::Json fold_switch_failures(api::Json& hosts);

}  // namespace ibx::app
