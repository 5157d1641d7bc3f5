#pragma once

#include "infiniband_exporter/state/links.h"

namespace ibx::analysis {

// Which devices' links a diagnosis goes through. Registers are read far more seldom than counters, so most of what the
// last diagnosis made of them still holds, and a pass over all links would take longer than the rest of a scrape.
struct Pass {
  struct Totals {
    std::uint64_t downs = 0;
    std::uint64_t errors = 0;
  };

  // `changed` are the links whose counters or findings need a look. Without a topology, nothing is left out.
  Pass(const state::World& world, const Topology* topology, std::span<const state::Link> changed, const Pass* earlier);

  bool is_whole() const { return left_out.empty(); }
  bool visits(DeviceIndex index) const { return index >= left_out.size() || !left_out[index]; }

  std::set<std::uint16_t> models_with_registers;
  std::array<std::optional<Totals>, 2> usual_totals;  // Of links between switches, and to hosts, for link_history.
  // These are by DeviceIndex.
  std::vector<bool> left_out;
  std::vector<bool> is_unsettled;  // The next pass must visit it too.
  std::vector<std::shared_ptr<const state::PhysicalRecord>> registers;

  std::weak_ptr<const Topology> of_topology;
  Time whole_at;
};

}  // namespace ibx::analysis
