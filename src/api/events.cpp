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
  for (const Place& place : *past) {
    known.push_back(place.is_local() ? state::local_adapter(place.device, place.guid)
                                     : formats::KnownDevice{{.guid = place.guid, .name = place.name}});
  }
  return formats::Places::parse(text, formats::NameIndex(known));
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
  auto query = query_for(filter, now);
  if (!query) return fail(query.error());
  if (!filter.match.empty()) {
    auto places = find_places(filter.match, source);
    if (!places) return fail(places.error());
    query->matches = [places = std::move(*places)](const Place& place) { return places.touches(place); };
  }
  const auto list = source.events(*query);
  if (!list) return source_failed(list.error());
  std::string text = R"({"events":[)";
  for (const Event& event : list->events)
    text.append(&event == list->events.data() ? "" : ",").append(dump(event_json(event)));
  Json rest{{"truncated", list->truncated}};
  add_vigils(rest, list->vigils, query->since, std::min(query->until, now));
  return text += fmt::format("],{}\n", dump(rest).substr(1));
}

}  // namespace ibx::api
