#include "infiniband_exporter/formats/places.h"

#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::api {
namespace {

Json port_json(const analysis::Situation& situation, analysis::Judge& judge, Guid guid, unsigned number) {
  const state::World& world = *situation.world;
  Json json{{"guid", format_guid(guid)},
            {"port", number},
            {"device", ""},
            {"jobs", Json::array()},
            {"jobs_known", situation.jobs.are_known()}};
  const Port* port = world.topology ? world.topology->find_port(guid, number) : nullptr;
  if (port != nullptr && situation.jobs.map) {
    for (const TouchedJob& job : situation.jobs.map->jobs_at(world.place_at(*world.topology->find(guid), *port)))
      json["jobs"].push_back({{"id", job.id}, {"exposure", to_string(job.exposure)}});
  }
  add_verdict(json, judge.judge(*judge.scope_of(fmt::format("{}/{}", format_guid(guid), number))));
  return json;
}

}  // namespace

std::string places_json(const analysis::Situation& situation, const std::string& match) {
  const state::World& world = *situation.world;
  analysis::Judge judge(situation);
  // A search asks with each key that is typed, so text that cannot be read yet is no error.
  const auto parsed = formats::Places::parse_some(match, judge.names());
  const auto places = parsed.value_or(formats::Places());
  Json found = Json::array();
  for (const state::AdapterRecord& adapter : world.host->adapters) {
    if (places.touches({.device = adapter.name}))
      found.push_back({{"guid", ""}, {"port", nullptr}, {"device", adapter.name}});
  }
  for (const auto& [guid, port] : places.entries()) {
    if (!port) {
      found.push_back({{"guid", format_guid(guid)}, {"port", nullptr}, {"device", ""}});
    } else if (!places.touches({.guid = guid})) {
      found.push_back(port_json(situation, judge, guid, *port));
    }
  }
  const auto nearest = places.unknown().empty() ? std::vector<std::string>()
                                                : judge.names().nearest(formats::folded(places.unknown().front()));
  return dump({{"places", found}, {"suggestions", nearest}, {"note", parsed ? "" : parsed.error().message}}) + '\n';
}

}  // namespace ibx::api
