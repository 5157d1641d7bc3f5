#pragma once

#include <string>
#include <vector>

#include "infiniband_exporter/base/result.h"

// Slurm's tree, as in topology.conf(5) and topology.yaml(5).
namespace ibx::formats {

struct SlurmSwitch {
  std::string name{};
  std::vector<std::string> nodes{};  // It has these or children.
  std::vector<std::string> children{};
  std::size_t line = 0;
};

using SlurmTree = std::vector<SlurmSwitch>;

inline constexpr std::size_t kLongestSwitchName = 64;

// Takes either format. An error is what would keep Slurm from starting, and names the line. It is `unavailable` for a
// file that may be right, but has no tree to compare.
Result<SlurmTree> parse_slurm_tree(const std::string& text);

// Names must have only letters, digits, '-', '_' and '.'.
std::string as_topology_conf(const SlurmTree& tree);
std::string as_topology_yaml(const SlurmTree& tree);

}  // namespace ibx::formats
