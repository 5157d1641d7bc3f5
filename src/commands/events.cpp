#include "infiniband_exporter/api/events.h"

#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/remote.h"
#include "infiniband_exporter/commands/terminal.h"
#include "infiniband_exporter/state/archive.h"
#include "infiniband_exporter/state/rows.h"

namespace ibx::app {
namespace {

api::EventFilter filter_of(const Config& config) {
  return {config.parameters.at("since"), config.parameters.at("until"), config.parameters.at("match"),
          config.parameters.at("job")};
}

Result<std::vector<formats::KnownDevice>> devices_in(const std::string& directory) {
  std::vector<formats::KnownDevice> known;
  const auto read_all = [&](state::Database& database) {
    for (const std::string& scope : database.scopes()) {
      const state::Memory memory = read_memory(database, {scope, scope}).memory;
      std::ranges::move(state::known_devices(*memory.world), std::back_inserter(known));
    }
  };
  return state::read_directory(directory, system_clock(), read_all).map([&] { return std::move(known); });
}

Result<std::string> from_directory(const Config& config, WallTime now) {
  const std::string& directory = config.state_directory;
  if (directory.empty()) {
    return fail(
        "events needs --url, such as http://localhost:9315, or --state.directory, which for the service is "
        "/var/lib/infiniband_exporter");
  }
  if (::access(directory.c_str(), X_OK) != 0) return fail("cannot read {}: {}", directory, errno_text(errno));
  const auto events = [&](const state::EventQuery& query) -> Result<state::EventList> {
    state::EventList list;
    return state::read_directory(directory, system_clock(),
                                 [&](state::Database& database) { list = database.events(query); })
        .map([&] { return std::move(list); });
  };
  const auto past_devices = [&]() -> Result<std::vector<Place>> {
    std::vector<Place> devices;
    return state::read_directory(directory, system_clock(),
                                 [&](state::Database& database) { devices = database.devices_of_events(); })
        .map([&] { return std::move(devices); });
  };
  return api::events_json(filter_of(config), {events, [&] { return devices_in(directory); }, past_devices}, now);
}

// "03:00" means the user's own, so times are worked out here.
Result<std::string> from_daemon(const Config& config, WallTime now) {
  const auto query = api::query_for(filter_of(config), now);
  if (!query) return fail(query.error());
  return fetch(config.remote, "/api/v1/events",
               {{"since", filter_of(config).since.empty() ? "" : format_rfc3339(query->since)},
                {"until", filter_of(config).until.empty() ? "" : format_rfc3339(query->until)},
                {"match", filter_of(config).match},
                {"job", filter_of(config).job}});
}

std::string events_as_text(const api::Json& list, WallTime now) {
  std::string text = list.value("truncated", false)
                         ? "There are older events than these; narrow the time, or go back with --until.\n"
                         : "";
  for (const api::Json& event : list.at("events")) {
    const auto time = parse_moment(event.at("time").get<std::string>(), now);
    text += fmt::format("{} {}{}\n", painted("2", time ? format_local(*time) : "?"), text_at(event, "summary"),
                        describe_jobs(event));
  }
  return text.empty() ? "No events.\n" : text;
}

Result<int> run_events(const Config& config) {
  const WallTime now = system_clock().wall(system_clock().now());
  return print(config, config.remote.url.empty() ? from_directory(config, now) : from_daemon(config, now),
               {[&](const api::Json& list) { return events_as_text(list, now); }});
}

}  // namespace

CommandSpec events_command() {
  return {.name = "events",
          .summary = "Say what happened, and when",
          .examples =
              "  infiniband_exporter events --url=http://head:9315 --since=2h\n"
              "  infiniband_exporter events --url=http://head:9315 --since=02:30 --until=03:30 --match=leaf0002/10\n"
              "  infiniband_exporter events --state.directory=/var/lib/infiniband_exporter --match='node[010-041]'\n",
          .audience = kAsking | kRemembering,
          .flags = {{"since", "TIME", "Such as 2h (ago), 03:00 or '2026-12-24 03:00', in local time"},
                    {"until", "TIME", "The same"},
                    kMatchFlag,
                    kJobFlag},
          .formats = {Format::json},
          .run = run_events};
}

}  // namespace ibx::app
