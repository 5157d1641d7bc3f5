#include <unistd.h>

#include <thread>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/directory.h"
#include "infiniband_exporter/questions/phrases.h"

namespace ibx::app {
namespace {

struct EventsAnswer {
  std::vector<answers::Event> events{};
  bool truncated = false;
  std::optional<WallTime> since{};
  WallTime until{};
  answers::Watched watched{};
  IBX_JSON(events, truncated, since, until, watched)
};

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

Result<state::EventQuery> query_for(Parameters filter, WallTime now) {
  const auto since = filter["since"].empty() ? WallTime::min() : parse_moment(filter["since"], now);
  if (!since) return fail("since: {}", since.error().message);
  const auto until = filter["until"].empty() ? WallTime::max() : parse_moment(filter["until"], now, *since);
  if (!until) return fail("until: {}", until.error().message);
  if (*until < *since) return fail("until ({}) is before since ({})", format_local(*until), format_local(*since));
  const auto types = parse_types(filter["type"]);
  if (!types) return fail(types.error());
  return state::EventQuery{.since = *since, .until = *until, .job = std::string(trim(filter["job"])), .types = *types};
}

Result<EventsAnswer> list_events(Parameters filter, const analysis::RecordSource& source, WallTime now) {
  const auto query = query_for(filter, now);
  if (!query) return fail(query.error());
  const auto list = analysis::find_events(filter["match"], *query, source);
  if (!list) return fail(list.error());
  EventsAnswer answer{.truncated = list->truncated, .until = std::min(query->until, now)};
  std::ranges::transform(list->events, std::back_inserter(answer.events), answers::Event::of);
  if (query->since != WallTime::min()) answer.since = query->since;
  answer.watched = analysis::find_gaps(*list, source, query->since, answer.until);
  return answer;
}

Result<EventsAnswer> answer_events(const QueryContext& context) {
  return list_events(context.parameters(), context.past(), context.date());
}

std::string events_csv(const answers::Json& list) {
  return csv_of(list.at("events"), {"time", "type", "check", "name", "port", "peer", "peer_port", "device", "summary",
                                    "reason", "jobs", "by", "guid", "peer_guid"});
}

// "03:00" means the user's own, so times are worked out here.
Result<std::string> ask_for_events(const Config& config, Parameters filter) {
  if (config.remote.url.empty()) {
    return open_directory(config, /*with_worlds=*/!filter["match"].empty())
        .and_then([&](const analysis::RecordSource& past) { return list_events(filter, past, date_now()); })
        .map(answers::to_text<EventsAnswer>);
  }
  const auto query = query_for(filter, date_now());
  if (!query) return fail(query.error());
  if (!filter["since"].empty()) filter["since"] = format_rfc3339(query->since);
  if (!filter["until"].empty()) filter["until"] = format_rfc3339(query->until);
  return fetch(config.remote, "/api/v1/events", filter);
}

std::string events_as_text(const EventsAnswer& list) {
  std::string text =
      list.truncated ? "There are older events than these; narrow the time, or go back with --until.\n" : "";
  text += list.events.empty() ? "No events.\n" : event_lines(list.events);
  return text + describe_gaps(list.watched);
}

// Prints each event once, as it comes.
class Follower {
 public:
  explicit Follower(const Config& config) : config_(config), filter_(config.parameters) {
    if (filter_["since"].empty()) filter_["since"] = "1h";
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
    const EventsAnswer list = answers::Json::parse(json);
    if (const auto start = parse_moment(filter_["since"], date_now())) {
      const WallTime latest = list.events.empty() ? *start : std::min(list.events.back().time, date_now());
      filter_["since"] = format_rfc3339(std::max(*start, latest - kOverlap));
    }

    std::multiset<std::string> earlier = std::exchange(printed_, {});
    answers::Json news = answers::Json::array();
    std::string json_lines;
    for (const answers::Event& event : list.events) {
      const std::string& line = *printed_.insert(answers::dump(event));
      if (earlier.extract(line)) continue;
      news.push_back(event);
      json_lines += line + '\n';
    }
    if (config_.format == Format::json) return json_lines;
    if (config_.format == Format::text) return event_lines(made_printable(news).get<std::vector<answers::Event>>());
    const std::string csv = events_csv({{"events", news}});
    return is_first ? csv : csv.substr(csv.find('\n') + 1);
  } catch (const answers::Json::exception& exception) {
    return fail(foreign_answer(exception));
  }

  const Config& config_;
  Parameters filter_;
  std::multiset<std::string> printed_;
};

Result<int> run_events(const Config& config) {
  if (config.parameters.at("follow").empty()) {
    return print(config, ask_for_events(config, config.parameters),
                 config.format == Format::csv ? as_csv(events_csv) : as_text(events_as_text));
  }
  if (!config.parameters.at("until").empty()) return fail("--follow and --until exclude each other");
  return Follower(config).run();
}

}  // namespace

Question events_question() {
  const CommandSpec events{
      .name = "events",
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
  return {.routes = {{"events", as_json<answer_events>, events_csv}}, .commands = {events}};
}

}  // namespace ibx::app
