#include "infiniband_exporter/analysis/timeline/record_source.h"

#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {
namespace {

Result<formats::Places> find_places(const std::string& text, const RecordSource& source) {
  std::vector<formats::KnownDevice> known = source.present_devices();
  if (auto places = formats::Places::parse(text, formats::NameIndex(known))) return places;
  const auto past = source.past_devices();
  if (!past) return fail_as_unavailable(past.error());
  // A device that is still there has no other ports under an earlier name.
  std::map<std::pair<Guid, std::string>, std::pair<unsigned, unsigned>> port_ranges;
  const auto key_of = [](const formats::KnownDevice& device) {
    return std::pair(device.adapter.empty() ? device.identity.guid : 0, device.adapter);
  };
  for (const formats::KnownDevice& device : known) port_ranges.emplace(key_of(device), device.port_range);
  for (const Place& place : *past) {
    formats::KnownDevice& device = known.emplace_back(
        place.is_local()
            ? state::local_adapter(place.device, place.guid)
            : formats::KnownDevice{
                  {.guid = place.guid, .name = place.device.empty() ? place.name : place.name + " " + place.device}});
    if (const auto range = port_ranges.find(key_of(device)); range != port_ranges.end())
      device.port_range = range->second;
  }
  return formats::Places::parse(text, formats::NameIndex(known));
}

// The devices at both ends of each port that was named. When one of them vanishes, the port has no event of its own.
std::set<Guid> devices_at_ports(const formats::Places& places, const RecordSource& source) {
  std::set<Guid> devices;
  for (const auto& [guid, number] : places.entries()) {
    if (!number) continue;
    devices.insert(guid);
    for (const auto& world : source.worlds) {
      const Port* port = world->topology ? world->topology->find_port(guid, *number) : nullptr;
      if (port != nullptr && port->has_peer()) devices.insert(world->topology->devices[port->peer].guid);
      if (const LostLink* lost = world->departures->find_link(guid, *number)) devices.insert(lost->peer.guid);
    }
  }
  return devices;
}

Result<state::EventList> events_at(const std::string& match, state::EventQuery query, const RecordSource& source) {
  if (match.empty())
    return source.events(query).or_else(
        [](const Error& error) -> Result<state::EventList> { return fail_as_unavailable(error); });
  const auto places = find_places(match, source);
  if (!places) return fail(places.error());
  const std::set<Guid> ends = devices_at_ports(*places, source);
  query.matches = [&](const Place& place) {
    return places->touches(place) || (!place.port && ends.contains(place.guid));
  };
  auto list = source.events(query);
  if (!list) return fail_as_unavailable(list.error());
  std::erase_if(list->events, [&](const Event& event) {
    return !places->touches(event.place) && event.type != event_type::kDeviceVanished &&
           event.type != event_type::kDeviceReturned;
  });
  return list;
}

// "No events" would clear a job whose id was mistyped.
Result<> confirm_job(const std::string& id, const RecordSource& source) {
  const auto ever = source.events({.job = id});
  if (!ever) return fail_as_unavailable(ever.error());
  if (!ever->events.empty()) return {};
  return source.confirm_job(id).map_error([&](const Error& error) {
    return Error{fmt::format("no such job is known: no event names {}, and {}", id, error.message)};
  });
}

}  // namespace

std::vector<formats::KnownDevice> RecordSource::present_devices() const {
  std::vector<formats::KnownDevice> known;
  for (const auto& world : worlds) std::ranges::move(state::known_devices(*world), std::back_inserter(known));
  return known;
}

Result<state::EventList> find_events(const std::string& match, const state::EventQuery& query,
                                     const RecordSource& source) {
  auto list = events_at(match, query, source);
  if (!list || query.job.empty() || !list->events.empty()) return list;
  return confirm_job(query.job, source).and_then([&] { return list; });
}

answers::Watched find_gaps(const state::EventList& list, const RecordSource& past, WallTime since, WallTime until) {
  // Where there is a fabric, a time in which only this host was read is a gap.
  std::vector<state::ObservationPeriod> observations = list.observations;
  const auto has_fabric = [](const auto& world) { return world->topology || !world->has_no_fabric(); };
  if (std::ranges::any_of(observations, &state::ObservationPeriod::is_of_fabric) ||
      std::ranges::any_of(past.worlds, has_fabric))
    std::erase_if(observations, [](const state::ObservationPeriod& observation) { return !observation.is_of_fabric; });
  std::ranges::sort(observations, {}, &state::ObservationPeriod::from);

  answers::Watched watched;
  if (!observations.empty()) watched.watched_since = observations.front().from;
  if (since == WallTime::min()) since = list.unread_since.value_or(watched.watched_since.value_or(until));
  observations.push_back({until, until});
  for (const state::ObservationPeriod& observation : observations) {
    const WallTime end = std::min(observation.from, until);
    if (end > since && end - since >= 1s) watched.gaps.push_back({since, end});
    since = std::max(since, observation.to);
  }
  return watched;
}

}  // namespace ibx::analysis
