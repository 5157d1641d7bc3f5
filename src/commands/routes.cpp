#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/terminal.h"

namespace ibx::app {
namespace {

std::string routes_as_text(const api::Json& table) {
  Table routes{{"LID", "PORT", "DESTINATION"}};
  for (const api::Json& route : table.at("routes"))
    routes.push_back({route.at("lid").dump(), route.at("port").dump(), text_at(route, "name")});
  for (const api::Json& route : table.at("unrouted"))
    routes.push_back({route.at("lid").dump(), "none", text_at(route, "name")});
  Table ports{{"PORT", "DESTINATIONS", "LEADS TO"}};
  for (const api::Json& port : table.at("ports"))
    ports.push_back({port.at("port").dump(), port.at("destinations").dump(),
                     port.at("port") == 0 ? "itself" : text_at(port, "peer")});
  return aligned(routes) + '\n' + aligned(ports);
}

}  // namespace

CommandSpec routes_command() {
  return {.name = "routes",
          .summary = "List a switch's forwarding table by name",
          .examples = "  infiniband_exporter routes leaf0003\n",
          .audience = kReading | kAsking,
          .operands = "SWITCH",
          .flags = {kIntervalFlag},
          .formats = {Format::json},
          .prepare = [](Config& /*config*/, CommandSpec::Collectors& given,
                        bool /*is_native*/) { given.emplace("switch.base-metrics", false); },
          .run = [](const Config& config) { return ask_and_print(config, "/api/v1/routes", {routes_as_text}); }};
}

}  // namespace ibx::app
