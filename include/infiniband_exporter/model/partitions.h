#pragma once

#include <algorithm>
#include <span>

#include "infiniband_exporter/model/topology.h"

namespace ibx {

// Two ports can talk if they have a P_Key in common, of which at least one is a full member.
inline bool share_a_partition(std::span<const std::uint16_t> keys, std::span<const std::uint16_t> others) {
  return std::ranges::any_of(keys, [&](unsigned key) {
    return std::ranges::any_of(others, [&](unsigned other) {
      return ((key ^ other) & ~unsigned{Partition::kFullMember}) == 0 && ((key | other) & Partition::kFullMember) != 0;
    });
  });
}

}  // namespace ibx
