#include "infiniband_exporter/analysis/checks/pass.h"

namespace ibx::analysis {
namespace {

// What is usual on a fabric drifts, and only a whole pass sees that.
constexpr Duration kTimeBetweenWholePasses = 30s;

bool has_overdue_registers(const state::World& world, const state::PhysicalRecord& record) {
  return std::ranges::any_of(kRegisterSets, [&](RegisterSet set) { return world.is_overdue(set, record.status(set)); });
}

}  // namespace

Pass::Pass(const state::World& world, const Topology* topology, std::span<const state::Link> changed,
           const Pass* earlier)
    : whole_at(world.time) {
  if (topology == nullptr) return;
  of_topology = world.topology;
  registers.resize(topology->devices.size());
  is_unsettled.resize(topology->devices.size());
  auto next = world.physical.begin();  // Both lists are in the order of the GUIDs.
  for (DeviceIndex index = 0; index < topology->devices.size(); ++index) {
    const Device& device = topology->devices[index];
    is_unsettled[index] = world.devices[index] && world.devices[index]->is_silent();
    while (next != world.physical.end() && next->first < device.guid) ++next;
    if (next == world.physical.end() || next->first != device.guid) continue;
    const state::PhysicalRecord& record = *(registers[index] = next->second);
    if (has_overdue_registers(world, record)) is_unsettled[index] = true;
    if (std::ranges::count(record.statuses, RegisterStatus::Outcome::read, &RegisterStatus::outcome) > 0)
      models_with_registers.insert(device.model);
  }
  for (const state::Link& link : changed) is_unsettled[link.near().index] = is_unsettled[link.far().index] = true;

  if (earlier == nullptr || earlier->of_topology.lock() != world.topology ||
      earlier->models_with_registers != models_with_registers ||
      world.time - earlier->whole_at >= kTimeBetweenWholePasses)
    return;
  whole_at = earlier->whole_at;
  usual_totals = earlier->usual_totals;
  for (DeviceIndex index = 0; index < registers.size(); ++index)
    left_out.push_back(!is_unsettled[index] && !earlier->is_unsettled[index] &&
                       registers[index] == earlier->registers[index]);
}

}  // namespace ibx::analysis
