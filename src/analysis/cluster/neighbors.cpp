#include "infiniband_exporter/analysis/cluster/neighbors.h"

#include <set>

#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/analysis/layout/audit.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::analysis {
namespace {

// The switches and adapters that the hosts have heard, as a fabric.
struct NeighborTopology {
  explicit NeighborTopology(const state::Cluster& cluster) {
    std::map<Guid, DeviceIndex> switches;
    for (const state::Member& member : cluster.members) {
      for (const state::MemberPort& port : member.report->ports) {
        const Place& place = port.place;
        if (!is_made_up(place.peer_guid)) continue;
        if (!switches.contains(place.peer_guid)) switches[place.peer_guid] = add_device(NodeType::sw, place.peer);
        const DeviceIndex adapter = add_device(NodeType::hca, fmt::format("{} {}", member.name, port.rail()));
        topology.devices[adapter].ports.push_back(
            {.number = 1, .state = PortState::active, .peer = switches[place.peer_guid]});
        places[adapter] = &place;
      }
    }
  }

  DeviceIndex add_device(NodeType type, const std::string& name) {
    topology.devices.push_back(
        {{.type = type, .guid = topology.devices.size() + 1, .description = name, .name = name}});
    return static_cast<DeviceIndex>(topology.devices.size() - 1);
  }

  Topology topology;
  std::map<DeviceIndex, const Place*> places;
};

std::optional<Finding> failure_of_switch(std::span<Finding* const> lost) {
  const Finding& first = *lost.front();
  Finding failure{.check = std::string(check_of(checks::port_down).name),
                  .place = {.guid = first.place.peer_guid, .name = first.place.peer},
                  .since = first.since,
                  .is_on_ethernet = true,
                  .is_joined = true};
  std::set<std::string> hosts;
  std::vector<std::string> ports;
  for (const Finding* finding : lost) {
    hosts.insert(finding->place.name);
    ports.push_back(finding->place.peer_port_label);
    failure.severity = std::max(failure.severity, finding->severity);
    failure.also_at.push_back(finding->place.guid);
    failure.cut_off.emplace_back(finding->place.guid, finding->place.name + " " + finding->place.device);
  }
  if (hosts.size() < 2) return std::nullopt;
  std::ranges::sort(ports, is_naturally_before);
  failure.evidence = fmt::format("{} of its ports failed together ({}), to {}", lost.size(), join_some(ports),
                                 formats::fold_hostlist({hosts.begin(), hosts.end()}));
  return failure;
}

}  // namespace

bool lacks_link(const Finding& finding) {
  return is_of(finding, checks::port_down) || is_of(finding, checks::bond_degraded);
}

std::vector<Finding> find_misplaced_rails(const state::Cluster& cluster, WallTime now) {
  const NeighborTopology heard(cluster);
  const Check& check = check_of(checks::rail_mismatch);
  std::vector<Finding> findings;
  for (const Rails::Misplaced& misplaced : find_rails(heard.topology).misplaced) {
    Finding finding{.check = std::string(check.name),
                    .severity = check.highest,
                    .place = *heard.places.at(misplaced.adapter),
                    .evidence = describe_similar_hosts(heard.topology, misplaced),
                    .since = now,
                    .is_on_ethernet = true,
                    .is_joined = true,
                    .belongs_at = {heard.topology.devices[misplaced.leaf].name, ""}};
    if (misplaced.partner) {
      const Place& crossed = *heard.places.at(*misplaced.partner);
      // Two crossed cables of one host are one finding. Two hosts get one each.
      if (crossed.name == finding.place.name && *misplaced.partner < misplaced.adapter) continue;
      finding.belongs_at.second = crossed.peer_port_label;
      finding.evidence += "; it is crossed with " + crossed.describe();
    }
    findings.push_back(std::move(finding));
  }
  return findings;
}

std::vector<Finding> fold_switch_failures(std::vector<Finding>& findings) {
  constexpr WallTime::duration kTogether = 5min;  // Each daemon sees it at its own next reading.
  std::map<Guid, std::vector<Finding*>> by_switch;
  for (Finding& finding : findings) {
    if (is_made_up(finding.place.peer_guid) && lacks_link(finding))
      by_switch[finding.place.peer_guid].push_back(&finding);
  }
  std::vector<Finding> failures;
  std::vector<Finding> folded;
  for (auto& [guid, lost] : by_switch) {
    std::ranges::sort(lost, {}, &Finding::since);
    // A switch has one finding, for the most ports that failed together.
    std::span<Finding* const> most;
    for (auto first = lost.begin(); first != lost.end(); ++first) {
      const std::span<Finding* const> together(
          first, std::ranges::upper_bound(first, lost.end(), (*first)->since + kTogether, {}, &Finding::since));
      if (together.size() > most.size()) most = together;
    }
    std::optional<Finding> failure = failure_of_switch(most);
    if (!failure) continue;
    failures.push_back(std::move(*failure));
    for (Finding* finding : most) folded.push_back(std::exchange(*finding, {}));
  }
  std::erase_if(findings, [](const Finding& finding) { return finding.check.empty(); });
  std::ranges::move(failures, std::back_inserter(findings));
  return folded;
}

}  // namespace ibx::analysis
