#pragma once

#include "infiniband_exporter/formats/cabling_plan.h"
#include "infiniband_exporter/formats/name_index.h"

// What one end of a row of a plan means on the fabric.
namespace ibx::state {

using Candidates = std::vector<DeviceIndex>;

// For each device of the plan: the one with its GUID, else those with its name, else the one in its place.
std::vector<Candidates> match_devices(const formats::CablingPlan& plan, const Topology& topology,
                                      const formats::NameIndex& names);

// "21", "Port 21", "IB Port 1" and the like.
std::optional<std::uint8_t> plain_port_number(std::string_view text);

// Also the labels of a Quantum-2's cages. Fails with the reason why it cannot be told.
Result<std::uint8_t> switch_port_number(std::string_view text, const Device& device);

}  // namespace ibx::state
