#pragma once

#include "infiniband_exporter/formats/cabling_plan.h"
#include "infiniband_exporter/model/place.h"

namespace ibx::state {

// A cabling plan, with its names looked up in one topology. It points into the plan.
struct PlanMatch {
  struct End {
    bool is_present = false;
    std::uint32_t device = 0;  // In the topology, or else in `absent`.
    std::uint8_t port = 0;     // 0 if the device is absent, and the plan gives no plain number.

    auto operator<=>(const End&) const = default;
  };

  struct Cable {
    std::array<End, 2> ends{};  // A switch first, if one is known to be one.
    const formats::CablingPlan::Cable* row = nullptr;
  };

  std::vector<Cable> cables{};  // Each once, and no port in two.
  std::vector<Identity> absent{};
  std::vector<bool> is_named{};                                  // By DeviceIndex.
  std::vector<End> disputed{};                                   // Ports of rows that could not be used. Sorted.
  std::vector<std::pair<DeviceIndex, std::string>> stand_ins{};  // Switches that have the place of one of that name.
  std::vector<std::string> doubts{};
};

PlanMatch match_plan(const formats::CablingPlan& plan, const Topology& topology);

}  // namespace ibx::state
