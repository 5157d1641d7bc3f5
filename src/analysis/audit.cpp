#include "infiniband_exporter/analysis/audit.h"

#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {

std::shared_ptr<const Audit> audit_of(const state::World& world, std::shared_ptr<const Audit> earlier) {
  if (!world.fabric_is_current() || !world.watch.shard.reports_whole_fabric()) return nullptr;
  if (earlier && earlier->topology == world.topology && earlier->inventory == world.inventory) return earlier;
  const Topology& topology = *world.topology;
  return std::make_shared<const Audit>(Audit{world.topology, world.inventory, find_rails(topology),
                                             find_uplinks(topology), find_outsiders(topology, *world.inventory)});
}

std::string_view rail_of(const Identity& adapter) {
  return trim(std::string_view(adapter.name).substr(adapter.host_name().size()));
}

}  // namespace ibx::analysis
