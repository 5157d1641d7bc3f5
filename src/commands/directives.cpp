// The two commands by which an operator answers a finding: silence and forget.
#include "infiniband_exporter/api/directives.h"

#include <pwd.h>
#include <unistd.h>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/directory.h"
#include "infiniband_exporter/commands/remote.h"
#include "infiniband_exporter/commands/terminal.h"

namespace ibx::app {
namespace {

using api::Json;

constexpr const char* kSilencesRoute = "/api/v1/silences";
constexpr OwnFlag kCommentFlag{"comment", "TEXT", "Why, such as a ticket's number"};

std::string name_of_this_user() {
  if (const char* caller = std::getenv("SUDO_USER"); caller != nullptr && *caller != '\0') return valid_utf8(caller);
  const passwd* entry = ::getpwuid(::getuid());
  return entry != nullptr ? valid_utf8(entry->pw_name) : fmt::format("user {}", ::getuid());
}

Result<api::Operator> operator_at_directory(const Config& config) {
  return open_directory(config).map([&](const api::Past& past) {
    const auto change = [&config](const state::DirectiveChange& wanted) {
      return state::write_directive_change(config.state_directory, system_clock(), wanted).map([](const auto& /*all*/) {
      });
    };
    return api::Operator{name_of_this_user(), system_clock(), past.present_devices(), change};
  });
}

Result<std::vector<formats::SilenceRule>> stored_silences(const Config& config) {
  std::vector<formats::SilenceRule> rules;
  const auto read = [&](state::Database& database) {
    for (const state::Directive& directive : state::read_directives(database)) {
      if (directive.kind == state::Directive::Kind::silence) rules.push_back(directive.rule);
    }
  };
  return open_directory(config, /*with_worlds=*/false)
      .and_then([&](const api::Past& past) { return past.read(read); })
      .map([&] { return rules; });
}

Result<std::string> list_silences(const Config& config) {
  if (!config.remote.url.empty()) return fetch(config.remote, kSilencesRoute);
  return stored_silences(config).map(
      [](const auto& rules) { return api::silences_json(rules, system_clock().wall(system_clock().now())); });
}

Result<std::string> end_silence(const Config& config, const std::string& id) {
  if (!config.remote.url.empty()) return fetch(config.remote, kSilencesRoute, {{"id", id}}, Method::remove);
  const auto rules = stored_silences(config);
  if (!rules) return fail(rules.error());
  return operator_at_directory(config).and_then(
      [&](const api::Operator& who) { return api::end_silence(who, *rules, id); });
}

Result<std::string> add_silence(const Config& config) {
  const Parameters& given = config.parameters;
  const api::SilenceRequest request{given.at("places"), given.at("checks"), given.at("for"), "", given.at("comment")};
  if (config.remote.url.empty())
    return operator_at_directory(config).and_then(
        [&](const api::Operator& who) { return api::add_silence(who, request); });
  return fetch(
      config.remote, kSilencesRoute,
      {{"match", request.match}, {"checks", request.checks}, {"for", request.duration}, {"comment", request.comment}},
      Method::post);
}

std::string silences_as_text(const Json& answer) {
  if (answer.contains("ended")) return fmt::format("The silence {} has ended.\n", text_at(answer.at("ended"), "id"));
  Table rows{{"ID", "PLACES", "CHECKS", "UNTIL", "BY", "COMMENT"}};
  for (const Json& rule : answer.at("silences")) {
    const auto checks = rule.at("checks").get<std::vector<std::string>>();
    rows.push_back({rule.at("line").is_null() ? text_at(rule, "id") : "file, line " + rule.at("line").dump(),
                    text_at(rule, "match").empty() ? "everywhere" : text_at(rule, "match"),
                    checks.empty() ? "all" : printable(join(checks, ",")),
                    text_at(rule, "until").empty() ? "further notice" : local_time_at(rule, "until"),
                    text_at(rule, "by"), text_at(rule, "comment")});
  }
  return rows.size() > 1 ? aligned(rows) : "No silences.\n";
}

Result<int> run_silence(const Config& config) {
  const auto has = [&](const char* name) { return !config.parameters.at(name).empty(); };
  if (int{has("list")} + int{has("end")} + int{has("places") || has("checks")} != 1)
    return fail("silence takes places with --comment, or --list, or --end=ID");
  return print(config,
               has("list")  ? list_silences(config)
               : has("end") ? end_silence(config, config.parameters.at("end"))
                            : add_silence(config),
               {silences_as_text});
}

Result<int> run_forget(const Config& config) {
  const std::string& places = config.parameters.at("places");
  const std::string& comment = config.parameters.at("comment");
  const auto answer = config.remote.url.empty() ? operator_at_directory(config).and_then([&](const api::Operator& who) {
    return api::forget_places(who, places, comment);
  })
                                                : fetch(config.remote, "/api/v1/forget",
                                                        {{"match", places}, {"comment", comment}}, Method::post);
  return print(config, answer, {[](const Json& json) {
                 return fmt::format("What had vanished at {} is retired, and its links start afresh.\n",
                                    text_at(json, "forgotten"));
               }});
}

}  // namespace

CommandSpec silence_command() {
  return {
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
      .run = run_silence};
}

CommandSpec forget_command() {
  return {.name = "forget",
          .summary = "Retire what has vanished for good, or let a repaired link start afresh",
          .examples =
              "  infiniband_exporter forget spine0007 --state.directory=/var/lib/infiniband_exporter\n"
              "  infiniband_exporter forget leaf0002/10 --comment=reseated --url=https://head:9315\n",
          .audience = kAsking | kRemembering,
          .operands = "PLACES",
          .flags = {kCommentFlag},
          .formats = {Format::json},
          .run = run_forget};
}

}  // namespace ibx::app
