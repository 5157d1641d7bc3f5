#include "infiniband_exporter/commands/fleet_switches.h"

#include "infiniband_exporter/analysis/audit.h"
#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/verdict.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::app {
namespace {

using api::Json;

// The switches and adapters that the hosts have told of. Their GUIDs are made up.
class NeighborTopology {
 public:
  struct Adapter {
    Json* host;
    Place place;
    bool is_silenced;
  };

  explicit NeighborTopology(Json& hosts) {
    for (Json& host : hosts) {
      for (const Json& neighbor : host.value("neighbors", Json::array())) add(host, neighbor);
    }
  }

  Topology topology;
  std::map<DeviceIndex, Adapter> adapters;

 private:
  DeviceIndex add_device(NodeType type, const std::string& name) {
    Device& device = topology.devices.emplace_back();
    std::tie(device.type, device.guid, device.name, device.description) =
        std::tuple(type, topology.devices.size(), name, name);
    return static_cast<DeviceIndex>(topology.devices.size() - 1);
  }

  void add(Json& host, const Json& neighbor) {
    const Place place{.port = neighbor.at("port").get<unsigned>(),
                      .peer = neighbor.at("peer"),
                      .peer_is_switch = true,
                      .device = neighbor.at("device"),
                      .netdev = neighbor.at("netdev"),
                      .is_member = neighbor.at("is_member"),
                      .peer_port_label = neighbor.value("peer_port_label", "")};
    if (!switches_.contains(place.peer)) switches_[place.peer] = add_device(NodeType::sw, place.peer);
    // Each member of a bond, and each plane of an adapter, is a rail of its own.
    const std::string rail = place.is_member || place.port != 1 ? place.netdev : place.device;
    const DeviceIndex adapter =
        add_device(NodeType::hca, fmt::format("{} {}", host.at("host").get<std::string>(), rail));
    topology.devices[adapter].ports.push_back({.number = 1, .state = PortState::active, .peer = switches_[place.peer]});
    adapters[adapter] = {&host, place, neighbor.at("silenced")};
  }

  std::map<std::string, DeviceIndex> switches_;
};

struct LostLinkOfHost {
  WallTime since;
  std::string host;
  Json* finding;
};

Json switch_failure(const std::string& name, std::span<const LostLinkOfHost> links,
                    const std::set<std::string>& hosts) {
  std::vector<std::string> ports;
  bool is_critical = false;
  for (const LostLinkOfHost& link : links) {
    (*link.finding)["folded"] = true;
    ports.push_back(link.finding->value("peer_port_label", ""));
    is_critical = is_critical || link.finding->at("severity") == "critical";
  }
  std::ranges::sort(ports, is_naturally_before);
  const std::vector<std::string> names(hosts.begin(), hosts.end());
  return {{"check", links.front().finding->at("check")},
          {"severity", is_critical ? Json("critical") : links.front().finding->at("severity")},
          {"name", name},
          {"ports", ports},
          {"hosts", names},
          {"since", format_rfc3339(links.front().since)},
          {"summary", fmt::format("{}: {} of its ports failed together ({}), to {}", name, ports.size(),
                                  join_some(ports), formats::fold_hostlist(names))},
          {"advice", "Look at that switch, its power and its log, before any of the cables."}};
}

}  // namespace

void add_rail_mismatches(Json& hosts) {
  const NeighborTopology fleet(hosts);
  const analysis::Check& check = analysis::check_of(analysis::checks::rail_mismatch);
  for (const analysis::Rails::Misplaced& misplaced : analysis::find_rails(fleet.topology).misplaced) {
    const auto& [host, place, is_silenced] = fleet.adapters.at(misplaced.adapter);
    if (is_silenced) continue;
    Finding finding{std::string(check.name), check.highest, place, analysis::describe_likes(fleet.topology, misplaced),
                    system_clock().wall(system_clock().now())};
    if (misplaced.partner) {
      const NeighborTopology::Adapter& partner = fleet.adapters.at(*misplaced.partner);
      // Two crossed cables of one host are one finding. Of two hosts, each must be told.
      if (partner.host == host && !partner.is_silenced && *misplaced.partner < misplaced.adapter) continue;
      Place crossed = partner.place;
      crossed.name = partner.host->at("host");
      finding.evidence += "; it is crossed with " + crossed.describe();
    }
    Json json = api::finding_json(finding);
    json["advice"] = "Move the cable to the switch that the finding names, or swap the two that are crossed.";
    host->at("findings").push_back(std::move(json));
    (*host)["status"] = to_string(worse_of(status_of(*host), analysis::Status::warning));
  }
}

Json fold_switch_failures(Json& hosts) {
  constexpr Duration kTogether = 5min;  // Each daemon sees it at its own next reading.
  std::map<std::string, std::vector<LostLinkOfHost>> by_switch;
  for (Json& host : hosts) {
    for (Json& finding : host.at("findings")) {
      const auto since = parse_moment(finding.value("since", ""), {});
      if (since && finding.value("lacks_link", false) && !finding.value("peer", "").empty())
        by_switch[finding.at("peer")].push_back({*since, host.at("host"), &finding});
    }
  }
  Json failures = Json::array();
  for (auto& [name, links] : by_switch) {
    std::ranges::sort(links, {}, &LostLinkOfHost::since);
    for (auto first = links.begin(); first != links.end();) {
      const auto last = std::find_if(first, links.end(),
                                     [&](const LostLinkOfHost& link) { return link.since - first->since > kTogether; });
      std::set<std::string> names;
      std::transform(first, last, std::inserter(names, names.end()), std::mem_fn(&LostLinkOfHost::host));
      if (names.size() > 1) failures.push_back(switch_failure(name, {first, last}, names));
      first = last;
    }
  }
  return failures;
}

}  // namespace ibx::app
