#include "infiniband_exporter/api/events.h"

#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::api {
namespace {

tl::unexpected<Error> source_failed(const Error& error) {
  return fail(Error{error.message, Error::Cause::unavailable});
}

Result<formats::Places> find_places(const std::string& text, const EventSource& source) {
  auto known = source.present_devices();
  if (!known) return source_failed(known.error());
  if (auto places = formats::Places::parse(text, formats::NameIndex(*known))) return places;
  const auto past = source.past_devices();
  if (!past) return source_failed(past.error());
  for (const Place& place : *past) {
    known->push_back(place.is_local() ? state::local_adapter(place.device, place.guid)
                                      : formats::KnownDevice{{.guid = place.guid, .name = place.name}});
  }
  return formats::Places::parse(text, formats::NameIndex(*known));
}

}  // namespace

Result<state::EventQuery> query_for(const EventFilter& filter, WallTime now) {
  const auto since = filter.since.empty() ? WallTime::min() : parse_moment(filter.since, now);
  if (!since) return fail("since: {}", since.error().message);
  const auto until = filter.until.empty() ? WallTime::max() : parse_moment(filter.until, now, *since);
  if (!until) return fail("until: {}", until.error().message);
  if (*until < *since) return fail("until ({}) is before since ({})", format_local(*until), format_local(*since));
  return state::EventQuery{.since = *since, .until = *until, .job = std::string(trim(filter.job))};
}

Result<std::string> events_json(const EventFilter& filter, const EventSource& source, WallTime now) {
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
  for (const Event& event : list->events) {
    Json json{{"time", format_rfc3339(event.time)}, {"type", event.type}, {"check", event.check}};
    add_place(json, event.place);
    json.update({{"summary", event.summary}, {"jobs", event.jobs}, {"reason", event.reason}});
    text.append(&event == list->events.data() ? "" : ",").append(dump(json));
  }
  return text += fmt::format("],\"truncated\":{}}}\n", list->truncated);
}

}  // namespace ibx::api
