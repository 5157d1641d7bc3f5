#include <pwd.h>
#include <unistd.h>

#include <random>

#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/directory.h"
#include "infiniband_exporter/questions/phrases.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::app {
namespace {

// The two ways in which an operator answers a finding: silence and forget.

using formats::SilenceRule;
using state::OperatorAction;

constexpr std::size_t kLongestText = 4096;
constexpr std::chrono::hours kUsualSilence = 4h;
// A process that first runs later than this has no use for it.
constexpr std::chrono::hours kLifeOfAForget = 7 * 24h;
constexpr const char* kSilencesRoute = "/api/v1/silences";
constexpr OwnFlag kCommentFlag{"comment", "TEXT", "Why, such as a ticket's number"};

struct SilencesAnswer {
  std::vector<answers::Silence> silences{};
  IBX_JSON(silences)
};

struct EndedAnswer {
  answers::Silence ended{};
  IBX_JSON(ended)
};

struct ForgetAnswer {
  std::string forgotten{};
  std::string by{};
  IBX_JSON(forgotten, by)
};

struct Operator {
  std::string name;
  const Clock& clock;
  analysis::RecordSource source;  // Its worlds have what can be named.
  std::function<Result<>(const state::ActionChange&)> change;
};

// An event has one place, so one for several devices has none.
Place place_meant(const formats::Places& places, const std::vector<formats::KnownDevice>& devices) {
  const auto& entries = places.entries();
  std::vector<Place> ends;
  for (const auto& [guid, port] : entries.size() <= 2 ? entries : std::decay_t<decltype(entries)>()) {
    const auto device =
        std::ranges::find(devices, guid, [](const formats::KnownDevice& known) { return known.identity.guid; });
    ends.push_back(port ? place_of(device->identity, *port) : place_of(device->identity));
  }
  if (ends.size() == 2) {
    ends[0].peer_guid = ends[1].guid;
    ends[0].peer_port = ends[1].port;
    ends[0].peer = ends[1].name;
  }
  return ends.empty() ? Place() : ends.front();
}

Event event_by(const Operator& who, std::string_view type, const SilenceRule& rule, const std::string& action_taken) {
  const std::vector<formats::KnownDevice> devices = who.source.present_devices();
  const auto places = formats::Places::parse_some(rule.match, formats::NameIndex(devices));
  return {.time = who.clock.wall(who.clock.now()),
          .type = std::string(type),
          .place = places ? place_meant(*places, devices) : Place(),
          .summary = fmt::format("{} {}{}{}", who.name, action_taken, rule.comment.empty() ? "" : ": ", rule.comment),
          .by = who.name};
}

std::string describe_subject(const SilenceRule& rule) {
  if (rule.match.empty()) return join(rule.checks, ", ") + " everywhere";
  return rule.checks.empty() ? rule.match : fmt::format("{} at {}", join(rule.checks, ", "), rule.match);
}

// A name that matches nothing is refused, since it is most likely mistyped.
Result<SilenceRule> make_rule(const Operator& who, Parameters request) {
  SilenceRule rule{.id = fmt::format("{:08x}", std::random_device()()), .by = who.name};
  const auto is_check = [](std::string_view name) { return analysis::find_check(name) != nullptr; };
  for (const std::string key : {"checks", "comment", "match", "until"}) {
    if (request[key].size() > kLongestText) return fail("{}: it has more than {} bytes", key, kLongestText);
    const std::string text(trim(request[key]));
    const auto taken = text.empty() ? Result<>() : formats::set_silence_key(key, text, is_check, rule);
    if (!taken) return fail("{}: {}", key, taken.error().message);
  }
  if (rule.match.empty()) return rule;
  return formats::Places::parse(rule.match, formats::NameIndex(who.source.present_devices()))
      .map([&](const formats::Places& /*places*/) { return rule; });
}

SilencesAnswer list_silences(const std::vector<SilenceRule>& rules, WallTime now) {
  SilencesAnswer answer;
  for (const SilenceRule& rule : rules) {
    if (!rule.has_ended(now)) answer.silences.push_back(analysis::answer_of(rule));
  }
  return answer;
}

Result<SilencesAnswer> add_silence(const Operator& who, Parameters request) {
  const WallTime now = who.clock.wall(who.clock.now());
  auto rule = make_rule(who, request);
  if (!rule) return fail(rule.error());
  if (rule->match.empty() && rule->checks.empty()) return fail("a silence needs places, or checks");
  if (rule->comment.empty()) return fail("a silence needs a comment that says why, such as a ticket's number");
  if (rule->until && !request["for"].empty()) return fail("for and until exclude each other");
  const auto duration = request["for"].empty() ? kUsualSilence : parse_age(to_lower(trim(request["for"])));
  if (!duration) return fail("for: \"{}\" is not a duration such as 30m, 4h or 7d", request["for"]);
  if (!rule->until) rule->until = now + std::chrono::floor<WallTime::duration>(*duration);
  if (rule->has_ended(now)) return fail("the silence would have ended already");
  const std::string action_taken = fmt::format(
      "silenced {} for {}", describe_subject(*rule),
      format_duration(std::min(*rule->until - now, std::chrono::floor<WallTime::duration>(kLongestDuration))));
  const auto fabric = state::find_fabrics_meant(rule->match, who.source.worlds);
  if (!fabric) return fail(fabric.error());
  OperatorAction silence{OperatorAction::Kind::silence, *rule, who.clock.now(), *fabric};
  // One that is sent again takes the place of the first, and keeps its id.
  std::ignore = who.source.read([&](state::Database& database) {
    for (const OperatorAction& earlier : state::read_actions(database)) {
      if (silence.repeats(earlier)) silence.rule.id = earlier.rule.id;
    }
  });
  return who.change({silence, "", event_by(who, event_type::kSilenceAdded, *rule, action_taken)}).map([&] {
    return list_silences({silence.rule}, now);
  });
}

Result<EndedAnswer> end_silence(const Operator& who, const std::vector<SilenceRule>& rules, std::string_view id) {
  const auto rule = std::ranges::find(rules, to_lower(trim(id)), &SilenceRule::id);
  if (rule == rules.end() || rule->id.empty())
    return fail("there is no silence \"{}\"; one of the file is ended in the file", id);
  return who
      .change({std::nullopt, rule->id,
               event_by(who, event_type::kSilenceEnded, *rule, "ended the silence of " + describe_subject(*rule))})
      .map([&] { return EndedAnswer{analysis::answer_of(*rule)}; });
}

Result<ForgetAnswer> forget_places(const Operator& who, const Parameters& request) {
  auto rule = make_rule(who, request);
  if (!rule) return fail(rule.error());
  if (rule->match.empty()) return fail("no place is named");
  const Event event = event_by(who, event_type::kPlaceForgotten, *rule, "said to forget " + rule->match);
  rule->until = event.time + kLifeOfAForget;
  const auto fabric = state::find_fabrics_meant(rule->match, who.source.worlds);
  if (!fabric) return fail(fabric.error());
  return who.change({OperatorAction{OperatorAction::Kind::forget, *rule, who.clock.now(), *fabric}, "", event})
      .map([&] { return ForgetAnswer{rule->match, who.name}; });
}

std::vector<SilenceRule> silence_rules(const QueryContext& context) {
  context.observer.fetch_memory();
  const analysis::Snapshot snapshot = context.observer.latest();
  std::vector<SilenceRule> rules;
  for (const state::ActiveSilence& silence : *snapshot.world->silences) rules.push_back(silence.rule);
  return rules;
}

Operator operator_of(const QueryContext& context) {
  context.observe(kOldestLoad);
  return {context.request.user, context.clock, context.past(),
          [&context](const state::ActionChange& change) { return context.observer.change_actions(change); }};
}

Result<SilencesAnswer> answer_silences(const QueryContext& context) {
  return list_silences(silence_rules(context), context.date());
}

Result<SilencesAnswer> answer_new_silence(const QueryContext& context) {
  return add_silence(operator_of(context), context.parameters());
}

Result<EndedAnswer> answer_end_of_silence(const QueryContext& context) {
  return end_silence(operator_of(context), silence_rules(context), context.parameter("id"));
}

Result<ForgetAnswer> answer_forget(const QueryContext& context) {
  return forget_places(operator_of(context), context.parameters());
}

std::string name_of_this_user() {
  if (const char* caller = std::getenv("SUDO_USER"); caller != nullptr && *caller != '\0') return valid_utf8(caller);
  const passwd* entry = ::getpwuid(::getuid());
  return entry != nullptr ? valid_utf8(entry->pw_name) : fmt::format("user {}", ::getuid());
}

Result<Operator> operator_at_directory(const Config& config) {
  return open_directory(config).map([&](const analysis::RecordSource& past) {
    const auto change = [&config](const state::ActionChange& wanted) {
      return state::write_action_change(config.state_directory, system_clock(), wanted).map([](const auto& /*all*/) {});
    };
    return Operator{name_of_this_user(), system_clock(), past, change};
  });
}

Result<std::vector<SilenceRule>> stored_silences(const Config& config) {
  std::vector<SilenceRule> rules;
  const auto read = [&](state::Database& database) {
    for (const state::OperatorAction& action : state::read_actions(database)) {
      if (action.kind == state::OperatorAction::Kind::silence) rules.push_back(action.rule);
    }
  };
  return open_directory(config, /*with_worlds=*/false)
      .and_then([&](const analysis::RecordSource& past) { return past.read(read); })
      .map([&] { return rules; });
}

Result<std::string> ask_for_silences(const Config& config) {
  if (!config.remote.url.empty()) return fetch(config.remote, kSilencesRoute);
  return stored_silences(config).map(
      [](const auto& rules) { return answers::to_text(list_silences(rules, date_now())); });
}

Result<std::string> ask_to_end_silence(const Config& config, const std::string& id) {
  if (!config.remote.url.empty()) return fetch(config.remote, kSilencesRoute, {{"id", id}}, Method::remove);
  const auto rules = stored_silences(config);
  if (!rules) return fail(rules.error());
  return operator_at_directory(config)
      .and_then([&](const Operator& who) { return end_silence(who, *rules, id); })
      .map(answers::to_text<EndedAnswer>);
}

// Posts the command's places and flags to the route, or does the same on the state directory.
template <class Act>
Result<std::string> ask_for_action(const Config& config, const char* route, Act act) {
  Parameters request = config.parameters;
  request["match"] = std::exchange(request["places"], "");
  if (!config.remote.url.empty()) return fetch(config.remote, route, request, Method::post);
  return operator_at_directory(config)
      .and_then([&](const Operator& who) { return act(who, request); })
      .map([](const auto& answer) { return answers::to_text(answer); });
}

std::string silences_as_text(const SilencesAnswer& answer) {
  if (answer.silences.empty()) return "No silences.\n";
  Table rows{{"ID", "PLACES", "CHECKS", "UNTIL", "BY", "COMMENT"}};
  for (const answers::Silence& rule : answer.silences) {
    const auto until = parse_moment(rule.until, {});
    rows.push_back({rule.line ? fmt::format("file, line {}", *rule.line) : rule.id,
                    rule.match.empty() ? "everywhere" : rule.match,
                    rule.checks.empty() ? "all" : join(rule.checks, ","),
                    until ? format_local(*until) : "further notice", rule.by, rule.comment});
  }
  return aligned(rows);
}

std::string ended_as_text(const EndedAnswer& answer) {
  return fmt::format("The silence {} has ended.\n", answer.ended.id);
}

std::string forget_as_text(const ForgetAnswer& answer) {
  return fmt::format("What had vanished at {} is retired, and its links start afresh.\n", answer.forgotten);
}

Result<int> run_silence(const Config& config) {
  const auto has = [&](const char* name) { return !config.parameters.at(name).empty(); };
  if (int{has("list")} + int{has("end")} + int{has("places") || has("checks")} != 1)
    return fail("silence takes places with --comment, or --list, or --end=ID");
  if (has("list")) return print(config, ask_for_silences(config), as_text(silences_as_text));
  if (has("end")) return print(config, ask_to_end_silence(config, config.parameters.at("end")), as_text(ended_as_text));
  return print(config, ask_for_action(config, kSilencesRoute, add_silence), as_text(silences_as_text));
}

Result<int> run_forget(const Config& config) {
  return print(config, ask_for_action(config, "/api/v1/forget", forget_places), as_text(forget_as_text));
}

}  // namespace

Question operator_action_question() {
  const CommandSpec silence{
      .name = "silence",
      .summary = "Keep the findings at some places from alarming, for a while",
      .examples =
          "  infiniband_exporter silence 'b08-*' --for=2d --comment='rack is being moved' --state.directory=DIRECTORY\n"
          "  infiniband_exporter silence MT2001FT00107 --checks=cable_fading --comment='ordered' "
          "--url=https://head:9315\n"
          "  infiniband_exporter silence --list --url=https://head:9315\n"
          "  infiniband_exporter silence --end=3f9c01ab --url=https://head:9315\n",
      .audience = kAsking | kRemembering,
      .operands = "[PLACES]",
      .flags = {{"for", "DURATION", "How long, such as 30m or 7d [4h]"},
                {"checks", "CHECKS", "Only these, such as link_flapping,link_errors"},
                kCommentFlag,
                {"list", "", "List those that hold"},
                {"end", "ID", "End this one now"}},
      .formats = {Format::json},
      .asks_own_daemon = false,
      .run = run_silence};
  const CommandSpec forget{.name = "forget",
                           .summary = "Retire what has vanished for good, or let a repaired link start afresh",
                           .examples =
                               "  infiniband_exporter forget spine0007 --state.directory=/var/lib/infiniband_exporter\n"
                               "  infiniband_exporter forget leaf0002/10 --comment=reseated --url=https://head:9315\n",
                           .audience = kAsking | kRemembering,
                           .operands = "PLACES",
                           .flags = {kCommentFlag},
                           .formats = {Format::json},
                           .asks_own_daemon = false,
                           .run = run_forget};
  return {.routes = {{"silences", as_json<answer_silences>},
                     {"silences", as_json<answer_new_silence>, nullptr, "POST", "match checks for until comment"},
                     {"silences", as_json<answer_end_of_silence>, nullptr, "DELETE", "id"},
                     {"forget", as_json<answer_forget>, nullptr, "POST", "match comment"}},
          .commands = {silence, forget}};
}

}  // namespace ibx::app
