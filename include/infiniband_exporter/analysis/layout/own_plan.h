#pragma once

#include "infiniband_exporter/analysis/checks/context.h"

// What a cabling plan says of this host's Ethernet cables.
namespace ibx::analysis {

struct PlannedNeighbor {
  // Names count without their case and domain, and "Eth1/7" is "Ethernet1/7". None if the switch gives only an
  // index of its port.
  std::optional<bool> is_met_by(const host::Neighbor& heard) const;

  state::Link link;
  std::string name;
  std::string port;
  std::string label;
};

// A row names our end as "HOST ADAPTER" or "HOST INTERFACE" with a port's number, or as "HOST" with either as its port.
std::vector<PlannedNeighbor> planned_neighbors(const state::World& world);

}  // namespace ibx::analysis
