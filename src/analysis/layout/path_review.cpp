#include <algorithm>

#include "infiniband_exporter/analysis/layout/paths.h"

namespace ibx::analysis {
namespace {

constexpr double kBusyLoad = 0.8;

// The switch from which a device's traffic starts.
Guid first_switch_of(const Topology& topology, DeviceIndex index) {
  const Device& device = topology.devices[index];
  return device.is_switch() || !device.ports.front().has_peer() ? device.guid
                                                                : topology.devices[device.ports.front().peer].guid;
}

const std::pair<DeviceIndex, std::uint8_t>* first_hop_down(const state::World& world, const Trace& trace) {
  const auto found = std::ranges::find_if(trace.hops, [&](const auto& hop) {
    return world.is_down(hop.first, *world.topology->devices[hop.first].find_port(hop.second));
  });
  return found != trace.hops.end() ? &*found : nullptr;
}

// A link that is slower than it should be, or the root of a congestion tree; else one that is slower than both ends'
// own, or full.
void mark_bottleneck(const state::World& world, std::vector<PathReview::Hop>& hops) {
  const auto rate_of = [](const PathReview::Hop& hop) { return hop.port->rate.bytes_per_second().value_or(0); };
  const auto weight_of = [&](const PathReview::Hop& hop) {
    const auto has = [&](Rule* rule) {
      return std::ranges::any_of(hop.findings, [&](const Finding* finding) { return is_of(*finding, rule); });
    };
    const double load = world.load_of(hop.device, *hop.port).value_or(0);
    const bool is_narrow = rate_of(hop) > 0 && rate_of(hop) < std::max(rate_of(hops.front()), rate_of(hops.back()));
    return std::tuple(has(checks::link_degraded), has(checks::link_congested), is_narrow ? 1 / rate_of(hop) : 0,
                      load >= kBusyLoad ? load : 0);
  };
  const auto worst = std::ranges::max_element(hops, {}, weight_of);
  if (worst != hops.end()) worst->is_bottleneck = weight_of(*worst) > std::tuple(false, false, 0.0, 0.0);
}

}  // namespace

bool is_dead_end(const state::World& world, const Trace& trace) {
  return first_hop_down(world, trace) != nullptr ||
         (trace.ending != Trace::Ending::arrived && trace.ending != Trace::Ending::unfinished);
}

std::string describe_problem(const state::World& world, const Trace& trace) {
  const std::vector<Device>& devices = world.topology->devices;
  if (const auto* hop = first_hop_down(world, trace))
    return fmt::format("a black hole: {} sends LID {} out of port {}, which is down",
                       devices[hop->first].display_name(), trace.lid, hop->second);
  const std::string last = devices[trace.last].display_name();
  switch (trace.ending) {
    case Trace::Ending::arrived:
      return "";
    case Trace::Ending::loop:
      return fmt::format("a loop: the way to LID {} comes back to {}", trace.lid, last);
    case Trace::Ending::no_route:
      return fmt::format("a black hole: {} has no route to LID {}", last, trace.lid);
    case Trace::Ending::dead_port:
      return fmt::format("a black hole: {} sends LID {} out of port {}, which has no link or a silent peer", last,
                         trace.lid, trace.last_port);
    case Trace::Ending::wrong_device:
      return fmt::format("a black hole: the way to LID {} ends at {}", trace.lid, last);
    case Trace::Ending::no_partition:
      return fmt::format("a refusal: {} and {} share no partition", devices[trace.from].display_name(), last);
    case Trace::Ending::silent:
      return fmt::format("a silent hop: {} does not report its table", last);
    default:
      return fmt::format("the unknown: time ran out at {}", last);
  }
}

std::string describe_problem(const AbsentRail& rail) {
  return rail.absent.guid != 0 ? fmt::format("a rail that is down: {} has no link", rail.absent.name)
                               : fmt::format("a rail that may be down: {} is not on the fabric", rail.absent.name);
}

PathReview review_path(const state::World& world, Reach& reach, const Verdict& verdict, const Trace& trace) {
  const Topology& topology = *world.topology;
  PathReview review;
  std::set<const Finding*> placed;
  for (const Finding& finding : verdict.findings) {
    if (finding.exposure == Exposure::subnet) placed.insert(&finding);
  }
  for (const auto& [index, number] : trace.hops) {
    PathReview::Hop& hop = review.hops.emplace_back(PathReview::Hop{index, topology.devices[index].find_port(number)});
    const Place cable = world.place_at(index, *hop.port);
    for (const Finding& finding : verdict.findings) {
      const Place& place = finding.place;
      const bool is_at_far_end = place.guid == cable.peer_guid && (!place.port || place.port == cable.peer_port);
      const bool is_at_near_end = place.guid == cable.guid && place.port == cable.port;
      if (finding.exposure == Exposure::subnet || (!is_at_far_end && !is_at_near_end)) continue;
      placed.insert(&finding);
      const bool is_of_way_back = is_of(finding, checks::link_congested) && !is_at_near_end;
      if (!is_of_way_back) hop.findings.push_back(&finding);
    }
  }
  mark_bottleneck(world, review.hops);
  Reach::Hosts ends = reach.prepare({topology.devices[trace.from].guid, topology.devices[trace.to].guid});
  ends.are_several = true;
  review.shortest_paths = reach.count_paths(first_switch_of(topology, trace.from), first_switch_of(topology, trace.to));
  for (const Finding& finding : verdict.findings) {
    if (!placed.contains(&finding) && reach.exposure_of(ends, finding.place)) review.on_other_paths.push_back(&finding);
  }
  return review;
}

}  // namespace ibx::analysis
