#include "infiniband_exporter/analysis/verdict/impact.h"

#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/analysis/layout/tiers.h"

namespace ibx::analysis {

std::vector<StarvedSwitch> find_starved_switches(const state::World& world, const Verdict& verdict) {
  if (!world.topology) return {};
  const Topology& topology = *world.topology;
  std::map<DeviceIndex, std::vector<const Finding*>> lost;  // At both ends.
  for (const Finding& finding : verdict.findings) {
    const Place& place = finding.place;
    const auto near = topology.find(place.guid);
    const auto far = topology.find(place.peer_guid);
    const Port* port = near && far && place.peer_is_switch && !place.is_in_a_host()
                           ? topology.devices[*near].find_port(place.port.value_or(0))
                           : nullptr;
    const bool is_of_state = check_of(finding).harm == Harm::rail || is_of(finding, checks::link_flapping);
    if (port == nullptr || !is_of_state || (port->has_peer() && !world.is_down(*near, *port))) continue;
    lost[*near].push_back(&finding);
    lost[*far].push_back(&finding);
  }
  std::erase_if(lost, [](const auto& entry) { return entry.second.size() < 2; });
  if (lost.empty()) return {};

  const auto tiers = find_tiers(topology);
  std::vector<StarvedSwitch> starved;
  for (auto& [index, findings] : lost) {
    const Device& device = topology.devices[index];
    // A switch that has lost all its links below has no tier, and stands above those.
    const auto is_above = [&, own = index](DeviceIndex other) {
      return tiers[own] && (!tiers[other] || tiers[other] > tiers[own]);
    };
    std::erase_if(findings, [&](const Finding* finding) {
      return !is_above(
          topology.find(finding->place.guid == device.guid ? finding->place.peer_guid : finding->place.guid)
              .value_or(0));
    });
    // The rate of a link that is down is not known, so each counts as one of those that are left.
    const auto left = static_cast<std::size_t>(std::ranges::count_if(device.ports, [&, own = index](const Port& port) {
      return port.has_peer() && topology.devices[port.peer].is_switch() && is_above(port.peer) &&
             !world.is_down(own, port);
    }));
    if (findings.size() >= std::max<std::size_t>(left, 2))
      starved.push_back(
          {&device, static_cast<double>(left) / static_cast<double>(left + findings.size()), std::move(findings)});
  }
  return starved;
}

}  // namespace ibx::analysis
