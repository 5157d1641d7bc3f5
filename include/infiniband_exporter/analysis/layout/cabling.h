#pragma once

#include "infiniband_exporter/state/links.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::analysis {

// How the fabric differs from its plan. It points into the world, which must have one.
struct Cabling {
  using Planned = state::PlanMatch::Cable;
  using PlannedEnd = state::PlanMatch::End;

  struct Slow {
    Edge link;
    const formats::CablingPlan::Cable* planned;
  };

  explicit Cabling(const state::World& judged);

  const Identity& device_at(PlannedEnd end) const;
  Place place_at(PlannedEnd end) const;
  Place place_at(PlannedEnd end, PlannedEnd peer) const;
  bool is_up(PlannedEnd end) const;
  // The plan has a speed for this link, and the link has it. That overrules what similar links run at.
  bool is_as_fast_as_planned(const state::Link& link) const;
  std::optional<PlannedEnd> peer_of(PlannedEnd end) const;  // Where the port's cable leads now.

  bool is_inside_a_switch(PlannedEnd end) const;

  const state::World& world;
  std::vector<const Planned*> unmet;
  std::vector<Edge> unexpected;
  std::vector<Slow> too_slow;
  std::vector<PlannedEnd> fast_enough;  // Both ends of each such link, sorted.
};

}  // namespace ibx::analysis
