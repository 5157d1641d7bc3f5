#include <cmath>

#include "infiniband_exporter/analysis/reach.h"
#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/api/values.h"

namespace ibx::api {
namespace {

constexpr double kBusyLoad = 0.8;

class PathWriter {
 public:
  explicit PathWriter(const analysis::Situation& situation)
      : world_(*situation.world),
        devices_(world_.topology->devices),
        findings_(situation.report->findings),
        reach_(world_) {}

  Json path_json(const Trace& trace) {
    Json hops = Json::array();
    std::set<const Finding*> told;
    for (const auto& [device, number] : trace.hops)
      hops.push_back(hop_json(device, *devices_[device].find_port(number), told));
    mark_bottleneck(trace, hops);
    const std::string problem = describe_problem(trace);
    const analysis::Reach::Hosts ends = reach_.prepare({devices_[trace.from].guid, devices_[trace.to].guid});
    return {{"from", devices_[trace.from].name},
            {"to", devices_[trace.to].name},
            {"from_guid", format_guid(devices_[trace.from].guid)},
            {"to_guid", format_guid(devices_[trace.to].guid)},
            {"to_lid", trace.lid},
            {"complete", problem.empty()},
            {"problem", problem},
            {"hops", std::move(hops)},
            {"shortest_paths", std::llround(reach_.count_paths(switch_of(trace.from), switch_of(trace.to)))},
            {"alternatives", alternatives_json({ends.adapters, ends.switches, true}, told)}};
  }

 private:
  Guid switch_of(DeviceIndex index) const {
    const Device& device = devices_[index];
    return device.is_switch() || !device.ports.front().has_peer() ? device.guid
                                                                  : devices_[device.ports.front().peer].guid;
  }

  static Json cable_json(const Place& place) {
    return {
        {"guid", guid_or_empty(place.guid)},           {"port", or_null(place.port)},           {"name", place.name},
        {"peer_guid", guid_or_empty(place.peer_guid)}, {"peer_port", or_null(place.peer_port)}, {"peer", place.peer}};
  }

  // With the findings of the cable, and of the switch that it leads to.
  Json hop_json(DeviceIndex index, const Port& port, std::set<const Finding*>& told) const {
    const Place cable = place_of(devices_[index], port.number, &devices_[port.peer], port.peer_port);
    Json findings = Json::array();
    for (const Finding& finding : findings_) {
      const Place& place = finding.place;
      const bool is_far_end = place.guid == cable.peer_guid && (!place.port || place.port == cable.peer_port);
      const bool is_way_back = finding.check == "link_congested" && is_far_end && place.port;
      if (finding.check.starts_with("sm_") || (!is_far_end && (place.guid != cable.guid || place.port != cable.port)))
        continue;
      told.insert(&finding);
      if (!is_way_back) findings.push_back(finding_json(finding));
    }
    const state::PortRecord* sender = world_.find_port(index, port.number);
    std::optional<std::uint64_t> errors;
    for (const state::PortRecord* end : {sender, world_.find_port(port.peer, port.peer_port)}) {
      if (const auto rise = end != nullptr ? end->trend.average(state::kErrorSlots, world_.watch.window) : std::nullopt)
        errors = errors.value_or(0) + rise->amount;
    }
    Json json = cable_json(cable);
    json.update({{"rate", port.rate.known() ? to_string(port.rate) : ""},
                 {"load", or_null(world_.load_of(index, port))},
                 {"wait_ticks_per_second", or_null(sender != nullptr ? sender->wait_ticks_per_second() : std::nullopt)},
                 {"recent_errors", or_null(errors)},
                 {"bottleneck", false},
                 {"findings", std::move(findings)}});
    return json;
  }

  // A link that is slower than it should be, or a jam's root; else one that is slower than both ends' own, or full.
  void mark_bottleneck(const Trace& trace, Json& hops) const {
    const auto rate_of = [&](std::size_t hop) {
      return devices_[trace.hops[hop].first].find_port(trace.hops[hop].second)->rate.bytes_per_second().value_or(0);
    };
    const auto weight_of = [&](std::size_t hop) {
      const auto has = [&](const char* check) {
        return std::ranges::any_of(hops[hop]["findings"],
                                   [&](const Json& finding) { return finding["check"] == check; });
      };
      const double load = hops[hop]["load"].is_null() ? 0 : hops[hop]["load"].get<double>();
      const bool is_narrow = rate_of(hop) > 0 && rate_of(hop) < std::max(rate_of(0), rate_of(hops.size() - 1));
      return std::tuple(has("link_degraded"), has("link_congested"), is_narrow ? 1 / rate_of(hop) : 0,
                        load >= kBusyLoad ? load : 0);
    };
    std::optional<std::size_t> worst;
    for (std::size_t hop = 0; hop < hops.size(); ++hop) {
      if (weight_of(hop) > (worst ? weight_of(*worst) : std::tuple(false, false, 0.0, 0.0))) worst = hop;
    }
    if (worst) hops[*worst]["bottleneck"] = true;
  }

  Json alternatives_json(const analysis::Reach::Hosts& ends, const std::set<const Finding*>& told) const {
    std::map<Place::Key, Json> by_place;
    for (const Finding& finding : findings_) {
      const Place& place = finding.place;
      if (told.contains(&finding) || finding.check.starts_with("sm_") || !reach_.exposure_of(ends, place)) continue;
      Json& json = by_place[place.key()];
      if (json.is_null()) json = cable_json(place);
      const Port* port = world_.topology->find_port(place.guid, place.port.value_or(0));
      json["rate"] = port != nullptr && port->rate.known() ? to_string(port->rate) : "";
      json["findings"].push_back(finding_json(finding));
    }
    Json alternatives = Json::array();
    for (auto& [key, json] : by_place) alternatives.push_back(std::move(json));
    return alternatives;
  }

  std::string describe_problem(const Trace& trace) const {
    const std::string& last = devices_[trace.last].name;
    for (const auto& [device, number] : trace.hops) {
      if (world_.state_of(device, *devices_[device].find_port(number)) == PortState::down)
        return fmt::format("a black hole: {} sends LID {} out of port {}, which is down", devices_[device].name,
                           trace.lid, number);
    }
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
      default:
        return fmt::format("a silent hop: {} does not tell its table", last);
    }
  }

  const state::World& world_;
  const std::vector<Device>& devices_;
  const std::vector<Finding>& findings_;
  analysis::Reach reach_;
};

}  // namespace

std::string paths_json(const analysis::Situation& situation, const Traces& traces, Time now) {
  PathWriter writer(situation);
  Json paths = Json::array();
  for (const Trace& trace : traces.traces) paths.push_back(writer.path_json(trace));
  Json ends = Json::array();
  for (const auto& [index, round_trip] : traces.round_trips) {
    const Device& device = situation.world->topology->devices[index];
    ends.push_back({{"guid", format_guid(device.guid)},
                    {"name", device.name},
                    {"answers", round_trip.has_value()},
                    {"round_trip_seconds", round_trip ? Json(to_seconds(*round_trip)) : Json()}});
  }
  return dump({{"paths", paths},
               {"ends", ends},
               {"doubts", situation.report->doubts},
               {"age_seconds", age_in_seconds(*situation.world, now)}}) +
         '\n';
}

std::string routes_json(const Topology& topology, DeviceIndex index, const std::vector<std::uint8_t>& table) {
  constexpr std::uint8_t kNoPort = 255;
  std::vector<const Device*> owners(table.size());
  for (const Device& device : topology.devices) {
    for (std::size_t lid = device.lid;
         lid != 0 && lid < std::min<std::size_t>(device.lid + (1U << device.lmc), table.size()); ++lid)
      owners[lid] = &device;
  }
  Json routes = Json::array();
  Json unrouted = Json::array();
  std::map<unsigned, std::size_t> counts;
  for (std::size_t lid = 1; lid < table.size(); ++lid) {
    if (table[lid] == kNoPort && owners[lid] != nullptr)
      unrouted.push_back({{"lid", lid}, {"name", owners[lid]->name}});
    if (table[lid] == kNoPort) continue;
    ++counts[table[lid]];
    routes.push_back({{"lid", lid}, {"port", table[lid]}, {"name", owners[lid] != nullptr ? owners[lid]->name : ""}});
  }
  const Device& device = topology.devices[index];
  for (const Port& port : device.ports) {
    if (port.has_peer()) counts[port.number] += 0;
  }
  Json ports = Json::array();
  for (const auto& [number, count] : counts) {
    const Port* port = device.find_port(number);
    ports.push_back({{"port", number},
                     {"peer", port != nullptr && port->has_peer() ? topology.devices[port->peer].name : ""},
                     {"destinations", count}});
  }
  return dump({{"guid", format_guid(device.guid)},
               {"name", device.name},
               {"routes", routes},
               {"ports", ports},
               {"unrouted", unrouted}}) +
         '\n';
}

}  // namespace ibx::api
