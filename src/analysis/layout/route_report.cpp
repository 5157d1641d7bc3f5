#include <set>

#include "infiniband_exporter/analysis/layout/route_audit.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

std::string describe_dead_end(const Topology& topology, const RouteAudit::DeadEnd& end) {
  const std::string at = topology.devices[end.at].display_name();
  const std::string target = fmt::format("{} (LID {})", topology.devices[end.to].display_name(), end.lid);
  switch (end.ending) {
    case Trace::Ending::loop:
      return fmt::format("the way to {} runs in a circle through {}", target, at);
    case Trace::Ending::dead_port:
      return fmt::format("{} sends traffic for {} out of port {}, which is down", at, target, end.port);
    case Trace::Ending::wrong_device:
      return fmt::format("{} sends traffic for {} to another device, by port {}", at, target, end.port);
    default:
      return fmt::format("{} has no route to {}", at, target);
  }
}

// One fault for each switch or for each adapter, whichever makes fewer.
std::vector<RouteReport::Fault> group_dead_ends(const Topology& topology,
                                                const std::vector<RouteAudit::DeadEnd>& ends) {
  std::map<DeviceIndex, std::pair<const RouteAudit::DeadEnd*, std::set<DeviceIndex>>> by_switch;
  auto by_target = by_switch;
  for (const RouteAudit::DeadEnd& end : ends) {
    by_switch.try_emplace(end.at, &end, std::set<DeviceIndex>()).first->second.second.insert(end.to);
    by_target.try_emplace(end.to, &end, std::set<DeviceIndex>()).first->second.second.insert(end.at);
  }
  const bool is_by_switch = by_switch.size() <= by_target.size();
  std::vector<RouteReport::Fault> faults;
  for (const auto& [index, group] : is_by_switch ? by_switch : by_target) {
    const auto& [first, others] = group;
    RouteReport::Fault fault{place_of(topology.devices[index]), describe_dead_end(topology, *first)};
    if (others.size() > 1 && is_by_switch)
      fault.evidence += fmt::format("; routes to {} adapters end here", others.size());
    if (others.size() > 1 && !is_by_switch)
      fault.evidence += fmt::format("; routes to it end at {} switches", others.size());
    for (const DeviceIndex target : is_by_switch ? others : std::set<DeviceIndex>())
      fault.adapters.push_back(topology.devices[target].guid);
    faults.push_back(std::move(fault));
  }
  return faults;
}

}  // namespace

RouteReport report_routes(const Topology& topology, const RouteAudit& audit) {
  RouteReport report{.dead_ends = group_dead_ends(topology, audit.dead_ends)};
  std::vector<std::string> ring;
  ring.reserve(audit.credit_loop.size());
  for (const RouteAudit::Turn& turn : audit.credit_loop)
    ring.push_back(place_of(topology.devices[turn.at], turn.port).brief());
  if (!ring.empty())
    report.credit_loops.push_back(
        {{}, fmt::format("the routes can deadlock in a ring of {} links: {}", ring.size(), join_some(ring, 8))});
  if (ring.empty() && audit.may_be_adaptive) report.why_no_loops = "the switches may route adaptively";
  if (!audit.dead_ends.empty()) report.why_no_loops = "some routes are broken";
  for (const auto& [at, port, routes, mean] : audit.uneven) {
    report.uneven_uplinks.push_back(
        {place_of(topology.devices[at]),
         fmt::format("the uplink at port {} carries the routes to {} LIDs, and the others {} on average", port, routes,
                     mean)});
  }
  for (const DeviceIndex index : audit.unread) report.unread.push_back(place_of(topology.devices[index]));
  return report;
}

}  // namespace ibx::analysis
