#pragma once

#include "infiniband_exporter/answers/verdict.h"
#include "infiniband_exporter/formats/slurm_topology.h"
#include "infiniband_exporter/state/world.h"

// Which hosts are close to each other, for a scheduler.
namespace ibx::analysis {

// Of /api/v1/leaf_groups.
struct LeafGroups {
  // The leaves that serve the same hosts, as the rails of a pod do. Each host is in one group.
  struct Group {
    std::string name{};
    std::string spine_group{};  // The same for groups whose leaves share spines.
    std::vector<std::string> hosts{};
    IBX_JSON(name, spine_group, hosts)
  };
  std::vector<Group> groups{};
  std::size_t nameless_adapters = 0;
  std::vector<std::string> doubts{};  // Why hosts may be missing.
  answers::Report::Checked checked{};
  std::optional<answers::Dump> dump{};
  IBX_JSON(groups, nameless_adapters, doubts, checked)
  IBX_JSON_IF_SET(dump)
};

// Only letters, digits, '-', '_' and '.', so that it is one word to Slurm, to YAML and to a shell.
bool is_plain_host_name(std::string_view name);

// Links that are down and remembered count too, so that a cable that flaps changes nothing.
LeafGroups find_leaf_groups(const state::World& world);

// The leaf of the scheduler's nodes that are not on the fabric. Slurm wants one for each node.
inline constexpr std::string_view kUnplaced = "unplaced";

// `nodes` are the scheduler's. If there are any, other hosts are left out.
formats::SlurmTree as_slurm_tree(const LeafGroups& fabric, const std::vector<std::string>& nodes);

// Compares which hosts are together, and never the names of switches.
answers::Verdict compare_slurm_tree(const Result<formats::SlurmTree>& listed, const LeafGroups& fabric,
                                    const std::vector<std::string>& nodes, WallTime now);

// Without its domain, and in lower case.
std::string host_key(std::string_view name);

}  // namespace ibx::analysis
