#include "infiniband_exporter/api/events.h"

#include <unistd.h>

#include <thread>

#include "infiniband_exporter/api/csv.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/directory.h"
#include "infiniband_exporter/commands/remote.h"
#include "infiniband_exporter/commands/terminal.h"

namespace ibx::app {
namespace {

using api::Json;

WallTime date_now() { return system_clock().wall(system_clock().now()); }

// "03:00" means the user's own, so times are worked out here.
Result<std::string> ask_for_events(const Config& config, const api::EventFilter& filter) {
  if (config.remote.url.empty()) {
    return open_directory(config, /*with_worlds=*/!filter.match.empty()).and_then([&](const api::Past& past) {
      return api::events_json(filter, past, date_now());
    });
  }
  const auto query = api::query_for(filter, date_now());
  if (!query) return fail(query.error());
  return fetch(config.remote, "/api/v1/events",
               {{"since", filter.since.empty() ? "" : format_rfc3339(query->since)},
                {"until", filter.until.empty() ? "" : format_rfc3339(query->until)},
                {"match", filter.match},
                {"job", filter.job},
                {"type", filter.type}});
}

std::string event_lines(const Json& list) {
  std::string text;
  for (const Json& event : list.at("events"))
    text += fmt::format("{} {}{}\n", painted("2", local_time_at(event, "time")), text_at(event, "summary"),
                        describe_jobs(event));
  return text;
}

std::string events_as_text(const Json& list) {
  return fmt::format("{}{}{}",
                     list.value("truncated", false)
                         ? "There are older events than these; narrow the time, or go back with --until.\n"
                         : "",
                     list.at("events").empty() ? "No events.\n" : event_lines(list), describe_gaps(list));
}

// Prints each event once, as it comes.
class Follower {
 public:
  Follower(const Config& config, api::EventFilter filter) : config_(config), filter_(std::move(filter)) {
    if (filter_.since.empty()) filter_.since = "1h";
  }

  // Only the first request must work. A daemon that restarts later is waited for.
  Result<int> run() {
    log::Condition outage{"cannot get the events; trying again", "the events can be read again"};
    for (bool is_first = true;; is_first = false) {
      const auto text = ask_for_events(config_, filter_).and_then([&](const std::string& json) {
        return render_news(json, is_first);
      });
      if (!text && is_first) return fail(text.error());
      outage.report(text ? "" : text.error().message);
      if (const auto written = write_all(STDOUT_FILENO, text.value_or("")); !written) return fail(written.error());
      std::this_thread::sleep_for(1s);
    }
  }

 private:
  // An event can be written a while after its time, so each request reaches back before the latest one.
  Result<std::string> render_news(const std::string& json, bool is_first) try {
    constexpr auto kOverlap = 1min;
    const Json events = Json::parse(json).at("events");
    const auto start = parse_moment(filter_.since, date_now());
    const auto latest = events.empty() ? start : parse_moment(events.back().at("time").get<std::string>(), {});
    if (start && latest) filter_.since = format_rfc3339(std::max(*start, std::min(*latest, date_now()) - kOverlap));
    std::multiset<std::string> earlier = std::exchange(printed_, {});
    Json news{{"events", Json::array()}};
    std::string json_lines;
    for (const Json& event : events) {
      const std::string& line = *printed_.insert(api::dump(event));
      if (earlier.extract(line)) continue;
      news["events"].push_back(event);
      json_lines += line + '\n';
    }
    if (config_.format != Format::csv) return config_.format == Format::json ? json_lines : event_lines(news);
    const std::string csv = api::events_csv(news);
    return is_first ? csv : csv.substr(csv.find('\n') + 1);
  } catch (const Json::exception& exception) {
    return fail("the answer is not this exporter's: {}", exception.what());
  }

  const Config& config_;
  api::EventFilter filter_;
  std::multiset<std::string> printed_;
};

Result<int> run_events(const Config& config) {
  const Parameters& given = config.parameters;
  const api::EventFilter filter{given.at("since"), given.at("until"), given.at("match"), given.at("job"),
                                given.at("type")};
  if (given.at("follow").empty())
    return print(config, ask_for_events(config, filter),
                 {config.format == Format::csv ? api::events_csv : events_as_text});
  if (!filter.until.empty()) return fail("--follow and --until exclude each other");
  return Follower(config, filter).run();
}

}  // namespace

CommandSpec events_command() {
  return {.name = "events",
          .summary = "Say what happened, and when",
          .examples =
              "  infiniband_exporter events --url=http://head:9315 --since=2h\n"
              "  infiniband_exporter events --url=http://head:9315 --since=02:30 --until=03:30 --match=leaf0002/10\n"
              "  infiniband_exporter events --url=http://head:9315 --type=link_down,link_bounced --follow\n"
              "  infiniband_exporter events --state.directory=/var/lib/infiniband_exporter --match='node[010-041]'\n",
          .audience = kAsking | kRemembering,
          .flags = {kSinceFlag,
                    {"until", "TIME", "The same"},
                    kMatchFlag,
                    kJobFlag,
                    {"type", "TYPES", "Only these, such as link_down,cable_changed"},
                    {"follow", "", "Go on printing new ones; it starts an hour ago"}},
          .formats = {Format::json, Format::csv},
          .run = run_events};
}

}  // namespace ibx::app
