#include <algorithm>

#include "infiniband_exporter/analysis/layout/audit.h"
#include "infiniband_exporter/analysis/layout/tiers.h"
#include "infiniband_exporter/model/directors.h"

namespace ibx::analysis {
namespace {

struct Cabled {
  DeviceIndex index = 0;
  bool is_in_director = false;       // Its uplinks are built in, so none is missing by design.
  std::vector<DeviceIndex> above{};  // One for each uplink, sorted.
  unsigned below = 0;
  double bytes_per_second = 0;  // Of the uplinks.
};

// The commonest value, and how many have it.
template <class ValueOf>
std::pair<unsigned, unsigned> commonest(const std::vector<Cabled>& switches, ValueOf value_of) {
  std::map<unsigned, unsigned, std::greater<>> counts;
  for (const Cabled& each : switches) ++counts[value_of(each)];
  return *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
}

void add_free_ports(const Topology& topology, const std::vector<Cabled>& kind, const Cabled& own,
                    Uplinks::Shortfall& shortfall) {
  const auto nearness = [&](const Cabled& other) {
    std::vector<DeviceIndex> common;
    std::ranges::set_intersection(own.above, other.above, std::back_inserter(common));
    return std::pair(other.above.size() == shortfall.usual, common.size());
  };
  const Cabled& nearest = *std::ranges::max_element(kind, {}, nearness);
  for (const Port& port : topology.devices[nearest.index].ports) {
    const Port* ours = topology.devices[own.index].find_port(port.number);
    if (std::ranges::binary_search(nearest.above, port.peer) && ours != nullptr && !has_link(ours->state))
      shortfall.free_ports.emplace_back(port.number, port.peer);
  }
}

void compare_uplinks(const Topology& topology, const std::vector<Cabled>& kind, bool are_leaves, Uplinks& uplinks) {
  constexpr std::size_t kFewestLikeSwitches = 3;
  const auto [usual, similar] = commonest(kind, [](const Cabled& each) { return each.above.size(); });
  const unsigned usual_below = commonest(kind, [](const Cabled& each) { return each.below; }).first;
  // Leaves without hosts seem to stand above the spines, which then have a few false uplinks.
  if (similar < kFewestLikeSwitches || std::size_t{2} * similar <= kind.size() ||
      (!are_leaves && 2 * usual < usual_below))
    return;
  std::vector<double> usual_rates;
  for (const Cabled& each : kind) {
    if (each.above.size() == usual) usual_rates.push_back(each.bytes_per_second / usual);
  }
  std::ranges::sort(usual_rates);
  const double usual_rate = usual_rates[usual_rates.size() / 2];
  std::vector<DeviceIndex>& compared = uplinks.kinds.emplace_back();
  for (const Cabled& each : kind) {
    compared.push_back(each.index);
    // A faster uplink counts for several. A slower one is link_degraded's to report.
    const auto links = static_cast<unsigned>(each.above.size());
    const unsigned count =
        std::max(links, usual_rate > 0 ? static_cast<unsigned>(each.bytes_per_second / usual_rate + 0.1) : 0);
    const std::size_t free = topology.devices[each.index].ports.size() - links - each.below;
    if (count >= usual || free < usual - count) continue;
    const std::size_t alike =
        std::ranges::count_if(kind, [&](const Cabled& other) { return other.above.size() == links; });
    const bool has_less_to_carry = count * usual_below >= usual * each.below || 2 * each.below <= usual_below;
    const bool is_a_kind_of_its_own = alike >= kFewestLikeSwitches && 5 * alike >= kind.size();
    const bool may_be_by_design = !each.is_in_director && (has_less_to_carry || is_a_kind_of_its_own);
    add_free_ports(topology, kind, each,
                   uplinks.shortfalls.emplace_back(
                       Uplinks::Shortfall{each.index, links, count, usual, similar, may_be_by_design}));
  }
}

}  // namespace

Uplinks find_uplinks(const Topology& topology) {
  const auto tiers = find_tiers(topology);
  const auto directors = find_directors(topology);
  // By tier, director, model and number of ports.
  std::map<std::tuple<unsigned, std::optional<DeviceIndex>, std::uint16_t, std::size_t>, std::vector<Cabled>> kinds;
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    const Device& device = topology.devices[index];
    const std::optional<DeviceIndex> director = directors[index];
    if (!tiers[index]) continue;
    Cabled cabled{index, director.has_value()};
    for (const Port& port : device.ports) {
      if (!port.has_peer()) continue;
      // All of a leaf's links to switches count, since a spine with a host on it can pass for a leaf. A director's leaf
      // chip has its uplinks inside the chassis, whatever is plugged into it.
      const bool is_uplink = director ? directors[port.peer] == director
                                      : tiers[port.peer] && (tiers[index] == 0U || tiers[port.peer] > tiers[index]);
      if (is_uplink) {
        cabled.above.push_back(port.peer);
        cabled.bytes_per_second += port.rate.bytes_per_second().value_or(0);
      } else if (!director || !topology.devices[port.peer].is_aggregation_node()) {
        ++cabled.below;
      }
    }
    std::ranges::sort(cabled.above);
    const bool is_spine_chip = director && cabled.below == 0;
    if (!cabled.above.empty() && !is_spine_chip)
      kinds[{director ? 0 : *tiers[index], director, device.model, device.ports.size()}].push_back(std::move(cabled));
  }
  Uplinks uplinks;
  for (const auto& [key, kind] : kinds) compare_uplinks(topology, kind, std::get<0>(key) == 0, uplinks);
  return uplinks;
}

}  // namespace ibx::analysis
