#include "infiniband_exporter/analysis/layout/audit.h"

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/planes.h"

namespace ibx::analysis {

namespace {

std::vector<std::pair<const Device*, const Device*>> find_shared_lids(const Topology& topology) {
  std::vector<const Device*> by_lid;
  for (const Device& device : topology.devices) {
    if (is_unicast(device.lid)) by_lid.push_back(&device);
  }
  std::ranges::sort(by_lid, {}, [](const Device* device) { return std::pair(device->lid, device); });
  const auto end_of_range = [](const Device* device) { return device->lid + (1U << device->lmc); };
  std::vector<std::pair<const Device*, const Device*>> shared;
  const Device* holder = nullptr;  // Whose range of LIDs reaches highest so far.
  for (const Device* device : by_lid) {
    if (holder != nullptr && device->lid < end_of_range(holder)) shared.emplace_back(device, holder);
    if (holder == nullptr || end_of_range(device) > end_of_range(holder)) holder = device;
  }
  return shared;
}

}  // namespace

std::shared_ptr<const Audit> audit_of(const state::World& world, std::shared_ptr<const Audit> earlier) {
  if (!world.fabric_is_current()) return nullptr;
  if (earlier && earlier->topology == world.topology && earlier->inventory == world.inventory) return earlier;
  const Topology& topology = *world.topology;
  const auto audit = std::make_shared<Audit>(Audit{world.topology, world.inventory, audit_rates(topology)});
  if (!world.watch.shard.reports_whole_fabric()) return audit;
  audit->shared_lids = find_shared_lids(topology);
  const Chassis chassis(topology);
  const auto folded = chassis.all().empty() ? std::nullopt : std::optional(chassis.folded());
  audit->rails = find_rails(folded ? *folded : topology);
  audit->uplinks = find_uplinks(folded ? *folded : topology);
  audit->isolations = find_isolated_adapters(topology, *world.inventory);
  return audit;
}

std::string_view rail_of(const Identity& adapter) {
  return trim(std::string_view(adapter.name).substr(adapter.host_name().size()));
}

}  // namespace ibx::analysis
