#include "infiniband_exporter/analysis/layout/tiers.h"

#include <algorithm>

namespace ibx::analysis {
namespace {

// A few switches beyond the top of a large fabric are a branch that has no hosts yet, and lead down again.
void fold_branches(std::vector<std::optional<unsigned>>& tiers) {
  constexpr std::ptrdiff_t kSmallestShare = 20;
  unsigned top = 1;
  while (std::ranges::count(tiers, top + 1) * kSmallestShare > std::ranges::count(tiers, top)) ++top;
  for (std::optional<unsigned>& tier : tiers) {
    if (tier && *tier > top) tier = top - std::min(top, *tier - top);
  }
}

}  // namespace

std::vector<std::optional<unsigned>> find_tiers(const Topology& topology) {
  const std::vector<Device>& devices = topology.devices;
  const auto count_peers = [&](const Device& device, auto matches) {
    return std::ranges::count_if(device.ports, [&](const Port& port) { return port.has_peer() && matches(port.peer); });
  };
  std::vector<std::ptrdiff_t> hosts(devices.size());
  for (DeviceIndex index = 0; index < devices.size(); ++index) {
    hosts[index] = count_peers(devices[index], [&](DeviceIndex peer) { return devices[peer].is_host(); });
  }

  // A spine with a management host on it is no leaf: most of its neighbours have far more.
  std::vector<std::optional<unsigned>> tiers(devices.size());
  std::vector<std::pair<DeviceIndex, unsigned>> queue;
  for (DeviceIndex index = 0; index < devices.size(); ++index) {
    const Device& device = devices[index];
    if (!device.is_switch() || hosts[index] == 0) continue;
    const auto neighbours = count_peers(device, [&](DeviceIndex peer) { return devices[peer].is_switch(); });
    const auto fuller = count_peers(device, [&](DeviceIndex peer) { return hosts[peer] > 2 * hosts[index]; });
    if (fuller * 2 > neighbours) continue;
    tiers[index] = 0;
    queue.emplace_back(index, 0);
  }
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const auto [index, tier] = queue[next];
    for (const Port& port : devices[index].ports) {
      if (!port.has_peer() || !devices[port.peer].is_switch() || tiers[port.peer]) continue;
      tiers[port.peer] = tier + 1;
      queue.emplace_back(port.peer, tier + 1);
    }
  }
  for (DeviceIndex index = 0; index < devices.size(); ++index) {
    if (devices[index].is_switch() && !tiers[index]) tiers[index] = 0;
  }
  fold_branches(tiers);
  return tiers;
}

}  // namespace ibx::analysis
