#include "infiniband_exporter/analysis/paths.h"

#include <cmath>

#include "infiniband_exporter/analysis/reach.h"
#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/api/values.h"

namespace ibx::api {
namespace {

Json ends_of_cable(const Place& place) {
  Json json = Json::object();
  add_place(json, place);
  return json;
}

Json hop_json(const state::World& world, const analysis::PathReview::Hop& hop) {
  const Port& port = *hop.port;
  const state::PortRecord* sender = world.find_port(hop.device, port.number);
  std::optional<std::uint64_t> errors;
  for (const state::PortRecord* end : {sender, world.find_port(port.peer, port.peer_port)}) {
    if (const auto rise = end != nullptr ? end->trend.average(state::kErrorSlots, world.watch.window) : std::nullopt)
      errors = errors.value_or(0) + rise->amount;
  }
  Json json = ends_of_cable(world.place_at(hop.device, port));
  json.update({{"rate", port.rate.known() ? to_string(port.rate) : ""},
               {"load", or_null(world.load_of(hop.device, port))},
               {"wait_ticks_per_second", or_null(sender != nullptr ? sender->wait_ticks_per_second() : std::nullopt)},
               {"wait_share", or_null(world.wait_share_of(hop.device, port))},
               {"recent_errors", or_null(errors)},
               {"bottleneck", hop.is_bottleneck},
               {"findings", Json::array()}});
  for (const Finding* finding : hop.findings) json["findings"].push_back(finding_json(*finding));
  return json;
}

Json alternatives_json(const Topology& topology, const std::vector<const Finding*>& findings) {
  std::map<Place::Key, Json> by_place;
  for (const Finding* finding : findings) {
    const Place& place = finding->place;
    Json& json = by_place[place.key()];
    if (json.is_null()) json = ends_of_cable(place);
    const Port* port = topology.find_port(place.guid, place.port.value_or(0));
    json["rate"] = port != nullptr && port->rate.known() ? to_string(port->rate) : "";
    json["findings"].push_back(finding_json(*finding));
  }
  Json alternatives = Json::array();
  for (auto& [key, json] : by_place) alternatives.push_back(std::move(json));
  return alternatives;
}

Json path_json(const state::World& world, const Identity& from, const Identity& to, std::optional<Lid> lid,
               const std::string& problem, const analysis::PathReview& review) {
  Json hops = Json::array();
  for (const analysis::PathReview::Hop& hop : review.hops) hops.push_back(hop_json(world, hop));
  return {{"from", from.name},
          {"to", to.name},
          {"from_guid", guid_or_empty(from.guid)},
          {"to_guid", guid_or_empty(to.guid)},
          {"to_lid", or_null(lid)},
          {"complete", problem.empty()},
          {"problem", problem},
          {"hops", std::move(hops)},
          {"shortest_paths", std::llround(review.shortest_paths)},
          {"alternatives", alternatives_json(*world.topology, review.on_other_paths)}};
}

}  // namespace

std::string paths_json(const analysis::Situation& situation, const Traces& traces, Time now) {
  const state::World& world = *situation.world;
  const std::vector<Device>& devices = world.topology->devices;
  analysis::Judge judge(situation);
  const analysis::Verdict verdict = judge.judge({.paths = &traces});
  Json paths = Json::array();
  for (const Trace& trace : traces.traces) {
    paths.push_back(path_json(world, devices[trace.from], devices[trace.to], trace.lid,
                              analysis::describe_problem(world, trace),
                              analysis::review_path(world, judge.reach(), verdict, trace)));
  }
  for (const AbsentRail& rail : traces.absent_rails)
    paths.push_back(path_json(world, rail.from, rail.to, {}, analysis::describe_problem(rail), {.shortest_paths = 0}));
  Json ends = Json::array();
  for (const auto& [index, round_trip] : traces.round_trips) {
    const Device& device = devices[index];
    ends.push_back({{"guid", format_guid(device.guid)},
                    {"name", device.name},
                    {"answers", round_trip.has_value()},
                    {"round_trip_seconds", round_trip ? Json(to_seconds(*round_trip)) : Json()}});
  }
  Json json{{"paths", paths}, {"ends", ends}, {"age_seconds", age_in_seconds(world, now)}};
  add_verdict(json, verdict);
  return dump(json) + '\n';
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
