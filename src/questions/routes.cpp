#include "infiniband_exporter/analysis/layout/paths.h"
#include "infiniband_exporter/questions/answers.h"

namespace ibx::app {
namespace {

struct RoutesAnswer {
  struct Route {
    std::size_t lid = 0;
    std::optional<unsigned> port{};
    std::string name{};
    IBX_JSON(lid, name)
    IBX_JSON_IF_SET(port)
  };
  struct Exit {
    unsigned port = 0;
    std::string peer{};
    std::size_t destinations = 0;
    IBX_JSON(port, peer, destinations)
  };
  std::string guid{};
  std::string name{};
  std::vector<Route> routes{};
  std::vector<Exit> ports{};
  std::vector<Route> unrouted{};
  IBX_JSON(guid, name, routes, ports, unrouted)
};

RoutesAnswer routes_answer(const Topology& topology, const Device& device, const std::vector<std::uint8_t>& table) {
  constexpr std::uint8_t kNoPort = 255;
  std::map<std::size_t, std::string> names;
  for (const Device& owner : topology.devices) {
    for (std::size_t offset = 0; owner.lid != 0 && offset < 1U << owner.lmc; ++offset)
      names[owner.lid + offset] = owner.name;
  }
  std::map<unsigned, RoutesAnswer::Exit> exits;
  for (const Port& port : device.ports) {
    if (port.has_peer()) exits[port.number].peer = topology.devices[port.peer].name;
  }
  RoutesAnswer answer{format_guid(device.guid), device.name};
  for (std::size_t lid = 1; lid < table.size(); ++lid) {
    if (table[lid] != kNoPort) {
      ++exits[table[lid]].destinations;
      answer.routes.push_back({lid, table[lid], names[lid]});
    } else if (names.contains(lid)) {
      answer.unrouted.push_back({lid, {}, names[lid]});
    }
  }
  for (const auto& [port, exit] : exits) answer.ports.push_back({port, exit.peer, exit.destinations});
  return answer;
}

Result<RoutesAnswer> answer_routes(const QueryContext& context) {
  const auto world = context.observe(kOldestLoad).world;
  const auto index =
      require_fabric(*world).and_then([&] { return analysis::find_switch(*world, context.parameter("switch")); });
  if (!index) return fail(index.error());
  const Topology& topology = *world->topology;
  return context.observer.router()
      .and_then([&](sources::Router* router) { return router->read_table(topology, *index); })
      .map([&](const auto& table) { return routes_answer(topology, topology.devices[*index], table); });
}

std::string routes_as_text(const RoutesAnswer& table) {
  Table routes{{"LID", "PORT", "DESTINATION"}};
  for (const auto* list : {&table.routes, &table.unrouted}) {
    for (const auto& [lid, port, name] : *list)
      routes.push_back({std::to_string(lid), port ? std::to_string(*port) : "none", name});
  }
  Table ports{{"PORT", "DESTINATIONS", "LEADS TO"}};
  for (const auto& [port, peer, destinations] : table.ports)
    ports.push_back({std::to_string(port), std::to_string(destinations), port == 0 ? "itself" : peer});
  return aligned(routes) + '\n' + aligned(ports);
}

}  // namespace

Question routes_question() {
  const CommandSpec routes{
      .name = "routes",
      .summary = "List a switch's forwarding table by name",
      .examples = "  infiniband_exporter routes leaf0003\n",
      .audience = kReading | kAsking,
      .operands = "SWITCH",
      .flags = {kIntervalFlag},
      .formats = {Format::json},
      .prepare = [](Config& /*config*/, CommandSpec::Collectors& given,
                    bool /*is_native*/) { given.emplace("switch.base-metrics", false); },
      .run = [](const Config& config) { return ask_and_print(config, "/api/v1/routes", as_text(routes_as_text)); }};
  return {.routes = {{"routes", as_json<answer_routes>}}, .commands = {routes}};
}

}  // namespace ibx::app
