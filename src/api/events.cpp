#include "infiniband_exporter/api/events.h"

#include <unistd.h>

#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/base/calendar.h"

namespace ibx::api {
namespace {

formats::KnownDevice local_adapter(const std::string& adapter, Guid guid) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return {.identity = {.guid = guid, .name = fmt::format("{} {}", host.data(), adapter)}, .adapter = adapter};
}

tl::unexpected<Error> source_failed(const Error& error) {
  return fail(Error{error.message, Error::Cause::unavailable});
}

Result<formats::Places> find_places(const std::string& text, const EventSource& source) {
  auto known = source.present_devices();
  if (!known) return source_failed(known.error());
  if (auto places = formats::Places::parse(text, *known)) return places;
  const auto past = source.past_devices();
  if (!past) return source_failed(past.error());
  for (const Place& place : *past) {
    known->push_back(place.is_local() ? local_adapter(place.device, place.guid)
                                      : formats::KnownDevice{{.guid = place.guid, .name = place.name}});
  }
  return formats::Places::parse(text, *known);
}

}  // namespace

Result<state::EventQuery> query_for(const EventFilter& filter, WallTime now) {
  const auto since = filter.since.empty() ? WallTime::min() : parse_moment(filter.since, now);
  if (!since) return fail("since: {}", since.error().message);
  const auto until = filter.until.empty() ? WallTime::max() : parse_moment(filter.until, now, *since);
  if (!until) return fail("until: {}", until.error().message);
  if (*until < *since) return fail("until ({}) is before since ({})", format_local(*until), format_local(*since));
  return state::EventQuery{*since, *until};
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
    json["summary"] = event.summary;
    text.append(&event == list->events.data() ? "" : ",").append(dump(json));
  }
  return text += fmt::format("],\"truncated\":{}}}\n", list->truncated);
}

std::vector<formats::KnownDevice> known_devices(const state::World& world) {
  std::vector<formats::KnownDevice> known;
  for (const Device& device : world.topology ? std::span(world.topology->devices) : std::span<const Device>()) {
    known.push_back({device, device.lid, device.lmc});
  }
  for (const VanishedDevice& device : world.departures->devices) known.push_back({device.identity});
  for (const state::AdapterRecord& adapter : world.host->adapters) {
    known.push_back(local_adapter(adapter.name, 0));
    if (!adapter.device) continue;
    for (const host::Port& port : adapter.device->ports)
      known.push_back(local_adapter(adapter.name, port.guid.value_or(0)));
  }
  return known;
}

}  // namespace ibx::api
