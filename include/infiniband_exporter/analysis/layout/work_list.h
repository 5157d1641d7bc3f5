#pragma once

#include "infiniband_exporter/analysis/checks/diagnose.h"

namespace ibx::analysis {

// One step for a technician.
struct WorkItem {
  Action action = Action::none;
  Place place{};      // The port to go to.
  Place fixed_end{};  // The cable's other end, which stays; or where a new one is to lead.
  Place target{};     // Where the cable goes, in a move or a swap.
  std::string label{};
  std::string serial_number{};
  std::string summary{};
  std::string order{};  // The part to fetch for a replacement, if it is known.
};

// The steps for the findings of rails and uplinks.
std::vector<WorkItem> layout_work(const state::World& world, const Report& report);

// The fewest steps that make the fabric its plan and repair its bad cables, by switch and port. What is silenced is
// left out.
std::vector<WorkItem> work_list(const state::World& world, const Report& report);

}  // namespace ibx::analysis
