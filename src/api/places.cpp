#include "infiniband_exporter/formats/places.h"

#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::api {
namespace {

Json jobs_at_port(const analysis::Situation& situation, Guid guid, std::uint8_t number) {
  const Topology* topology = situation.world->topology.get();
  const auto index = topology != nullptr ? topology->find(guid) : std::nullopt;
  const Port* port = index ? topology->devices[*index].find_port(number) : nullptr;
  Json jobs = Json::array();
  if (port == nullptr || !situation.jobs.map) return jobs;
  const LostLink* lost = situation.world->departures->find_link(guid, number);
  const Identity* peer = port->has_peer() ? &topology->devices[port->peer] : lost != nullptr ? &lost->peer : nullptr;
  const Place place =
      place_of(topology->devices[*index], number, peer, lost != nullptr ? lost->peer_port : port->peer_port);
  for (const TouchedJob& job : situation.jobs.map->jobs_at(place))
    jobs.push_back({{"id", job.id}, {"exposure", to_string(job.exposure)}});
  return jobs;
}

}  // namespace

std::string places_json(const analysis::Situation& situation, const std::string& match) {
  const state::World& world = *situation.world;
  const auto places =
      formats::Places::parse_some(match, formats::NameIndex(state::known_devices(world))).value_or(formats::Places());
  Json found = Json::array();
  for (const state::AdapterRecord& adapter : world.host->adapters) {
    if (places.touches({.device = adapter.name}))
      found.push_back({{"guid", ""}, {"port", nullptr}, {"device", adapter.name}});
  }
  for (const Guid guid : places.guids()) {
    const bool is_whole = places.touches({.guid = guid});
    if (is_whole) found.push_back({{"guid", format_guid(guid)}, {"port", nullptr}, {"device", ""}});
    for (std::uint8_t port = 1; !is_whole && port < 255; ++port) {
      if (places.touches({.guid = guid, .port = port}))
        found.push_back({{"guid", format_guid(guid)},
                         {"port", port},
                         {"device", ""},
                         {"jobs", jobs_at_port(situation, guid, port)}});
    }
  }
  return dump(Json::object({{"places", found}})) + '\n';
}

}  // namespace ibx::api
