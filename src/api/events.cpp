#include "infiniband_exporter/api/events.h"

#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::api {
namespace {

tl::unexpected<Error> source_failed(const Error& error) {
  return fail(Error{error.message, Error::Cause::unavailable});
}

Result<formats::Places> find_places(const std::string& text, const Past& source) {
  std::vector<formats::KnownDevice> known = source.present_devices();
  if (auto places = formats::Places::parse(text, formats::NameIndex(known))) return places;
  const auto past = source.past_devices();
  if (!past) return source_failed(past.error());
  // A device that is still there has no other ports under an earlier name.
  std::map<std::pair<Guid, std::string>, std::pair<unsigned, unsigned>> port_ranges;
  const auto key_of = [](const formats::KnownDevice& device) {
    return std::pair(device.adapter.empty() ? device.identity.guid : 0, device.adapter);
  };
  for (const formats::KnownDevice& device : known) port_ranges.emplace(key_of(device), device.port_range);
  for (const Place& place : *past) {
    formats::KnownDevice& device =
        known.emplace_back(place.is_local() ? state::local_adapter(place.device, place.guid)
                                            : formats::KnownDevice{{.guid = place.guid, .name = place.name}});
    if (const auto range = port_ranges.find(key_of(device)); range != port_ranges.end())
      device.port_range = range->second;
  }
  return formats::Places::parse(text, formats::NameIndex(known));
}

// The devices at both ends of each port that was named. When one of them vanishes, the port has no event of its own.
std::set<Guid> devices_at_ports(const formats::Places& places, const Past& source) {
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

Result<state::EventList> events_at(const std::string& match, state::EventQuery query, const Past& source) {
  if (match.empty())
    return source.events(query).or_else(
        [](const Error& error) -> Result<state::EventList> { return source_failed(error); });
  const auto places = find_places(match, source);
  if (!places) return fail(places.error());
  const std::set<Guid> ends = devices_at_ports(*places, source);
  query.matches = [&](const Place& place) {
    return places->touches(place) || (!place.port && ends.contains(place.guid));
  };
  auto list = source.events(query);
  if (!list) return source_failed(list.error());
  std::erase_if(list->events, [&](const Event& event) {
    return !places->touches(event.place) && event.type != event_type::kDeviceVanished &&
           event.type != event_type::kDeviceReturned;
  });
  return list;
}

Result<std::vector<std::string>> parse_types(std::string_view text) {
  std::vector<std::string> known(event_type::kAll.begin(), event_type::kAll.end());
  known.insert(known.end(), event_type::kOfOperators.begin(), event_type::kOfOperators.end());
  std::vector<std::string> types;
  for (const std::string_view part : split(text, ',')) {
    if (trim(part).empty()) continue;
    if (std::ranges::count(known, types.emplace_back(to_lower(trim(part)))) == 0)
      return fail("there is no type of event \"{}\"; there are {}", trim(part), join(known, ", "));
  }
  return types;
}

}  // namespace

std::vector<formats::KnownDevice> Past::present_devices() const {
  std::vector<formats::KnownDevice> known;
  for (const auto& world : worlds) std::ranges::move(state::known_devices(*world), std::back_inserter(known));
  return known;
}

Json event_json(const Event& event) {
  Json json{{"time", format_rfc3339(event.time)}, {"type", event.type}, {"check", event.check}};
  add_place(json, event.place);
  json.update({{"summary", event.summary}, {"jobs", event.jobs}, {"reason", event.reason}, {"by", event.by}});
  return json;
}

void add_vigils(Json& json, std::vector<state::Vigil> vigils, WallTime since, WallTime until) {
  std::ranges::sort(vigils, {}, &state::Vigil::from);
  json["watched_since"] = vigils.empty() ? Json() : Json(format_rfc3339(vigils.front().from));
  Json& gaps = json["gaps"] = Json::array();
  if (since == WallTime::min()) since = vigils.empty() ? until : vigils.front().from;
  vigils.push_back({until, until});
  for (const auto& [from, to] : vigils) {
    const WallTime end = std::min(from, until);
    if (end > since && end - since >= 1s)
      gaps.push_back({{"from", format_rfc3339(since)}, {"to", format_rfc3339(end)}});
    since = std::max(since, to);
  }
}

Result<state::EventQuery> query_for(const EventFilter& filter, WallTime now) {
  const auto since = filter.since.empty() ? WallTime::min() : parse_moment(filter.since, now);
  if (!since) return fail("since: {}", since.error().message);
  const auto until = filter.until.empty() ? WallTime::max() : parse_moment(filter.until, now, *since);
  if (!until) return fail("until: {}", until.error().message);
  if (*until < *since) return fail("until ({}) is before since ({})", format_local(*until), format_local(*since));
  return parse_types(filter.type).map([&](std::vector<std::string> types) {
    return state::EventQuery{
        .since = *since, .until = *until, .job = std::string(trim(filter.job)), .types = std::move(types)};
  });
}

Result<std::string> events_json(const EventFilter& filter, const Past& source, WallTime now) {
  const auto query = query_for(filter, now);
  if (!query) return fail(query.error());
  const auto list = events_at(filter.match, *query, source);
  if (!list) return fail(list.error());
  std::string text = R"({"events":[)";
  for (const Event& event : list->events)
    text.append(&event == list->events.data() ? "" : ",").append(dump(event_json(event)));
  Json rest{{"truncated", list->truncated},
            {"since", query->since == WallTime::min() ? Json() : Json(format_rfc3339(query->since))},
            {"until", format_rfc3339(std::min(query->until, now))}};
  add_vigils(rest, list->vigils, query->since, std::min(query->until, now));
  return text += fmt::format("],{}\n", dump(rest).substr(1));
}

}  // namespace ibx::api
