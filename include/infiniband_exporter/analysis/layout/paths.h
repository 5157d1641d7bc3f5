#pragma once

#include "infiniband_exporter/analysis/verdict/verdict.h"

namespace ibx::analysis {

// What the operands of `path` mean: there and back, for each pair of like-named adapters. They have yet to be traced.
Result<Traces> choose_traces(const state::World& world, const std::string& from, const std::string& to);
Result<DeviceIndex> find_switch(const state::World& world, const std::string& place);

// The traffic does not arrive. A trace that was not finished shows neither that nor the opposite.
bool is_dead_end(const state::World& world, const Trace& trace);
// Empty for a trace that arrives.
std::string describe_problem(const state::World& world, const Trace& trace);
std::string describe_problem(const AbsentRail& rail);

// A traced path, with the findings of its verdict put where they are.
struct PathReview {
  struct Hop {
    DeviceIndex device = 0;
    const Port* port = nullptr;
    std::vector<const Finding*> findings{};  // Of the cable, and of the switch that it leads to.
    bool is_bottleneck = false;
  };

  std::vector<Hop> hops{};
  double shortest_paths = 1;
  std::vector<const Finding*> on_other_paths{};
};

// It points into the world and the verdict.
PathReview review_path(const state::World& world, Reach& reach, const Verdict& verdict, const Trace& trace);

}  // namespace ibx::analysis
