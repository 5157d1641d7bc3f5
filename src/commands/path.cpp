#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/terminal.h"
#include "infiniband_exporter/commands/verdict.h"

namespace ibx::app {
namespace {

using api::Json;

std::vector<std::string> hop_as_row(const Json& hop) {
  const auto figure = [&](const char* key) {
    return hop.at(key).is_null() ? std::nullopt : std::optional(hop.at(key).get<double>());
  };
  std::vector<std::string> checks;
  for (const Json& finding : hop.at("findings")) checks.push_back(text_at(finding, "check"));
  const double wait = hop.contains("wait_share") ? figure("wait_share").value_or(0) * 100 : 0;
  const std::string mark = hop.at("bottleneck").get<bool>() ? checks.empty() ? "<- bottleneck" : "<- bottleneck: "
                           : checks.empty()                 ? ""
                                                            : "<- ";
  return {"  " + describe_end(hop),
          "-> " + describe_end(hop, /*is_peer=*/true),
          text_at(hop, "rate"),
          figure("load") ? fmt::format("load {:.0f}%", *figure("load") * 100) : "",
          wait >= 0.05 ? fmt::format("wait {:.1f}%", wait) : "",
          figure("recent_errors") > 0 ? fmt::format("errors {:.0f}", *figure("recent_errors")) : "",
          mark + join(checks, ", ")};
}

// Calls `visit` for each finding of the answer.
template <class Visit>
void for_each_finding(const Json& path, const char* key, Visit visit) {
  for (const Json& hop : path.at(key)) {
    for (const Json& finding : hop.at("findings")) visit(finding);
  }
}

std::string paths_as_text(const Json& answer) {
  std::string text;
  std::map<std::string, std::string> on_the_way;
  std::map<std::string, std::string> elsewhere;
  for (const Json& path : answer.at("paths")) {
    const auto count = path.at("shortest_paths").get<std::uint64_t>();
    text += fmt::format(
        "{} to {}{}\n", painted("1", text_at(path, "from")), painted("1", text_at(path, "to")),
        count > 1 ? fmt::format(", by the tables; adaptive routing may use any of {} shortest paths", count) : "");
    Table rows{std::vector<std::string>(7)};
    for (const Json& hop : path.at("hops")) rows.push_back(hop_as_row(hop));
    const std::string table = aligned(rows);
    text += table.substr(table.find('\n') + 1);
    if (!path.at("complete").get<bool>()) text += painted("1;31", "  It ends in " + text_at(path, "problem")) + '\n';
    text += '\n';
    for (const auto& [key, list] : {std::pair("hops", &on_the_way), std::pair("alternatives", &elsewhere)})
      for_each_finding(path, key, [list = list](const Json& finding) {
        (*list)[text_at(finding, "check") + ": " + text_at(finding, "summary")] = text_at(finding, "severity");
      });
  }
  for (const auto& [line, severity] : on_the_way) text += fmt::format("On the way: {} {}\n", severity, line);
  for (const auto& [line, severity] : elsewhere)
    text += on_the_way.contains(line) ? "" : fmt::format("On another shortest path: {} {}\n", severity, line);
  for (const Json& finding : answer.value("findings", Json::array())) {
    const std::string line = text_at(finding, "check") + ": " + text_at(finding, "summary");
    if (!on_the_way.contains(line) && !elsewhere.contains(line) && finding.at("severity") != "info")
      text += fmt::format("It can also be hurt by: {} {}\n", text_at(finding, "severity"), line);
  }
  for (const Json& end : answer.at("ends")) {
    text += end.at("answers").get<bool>() ? fmt::format("{} answers this host in {:.2f} ms\n", text_at(end, "name"),
                                                        end.at("round_trip_seconds").get<double>() * 1e3)
                                          : painted("1;31", text_at(end, "name") + " does not answer") + '\n';
  }
  for (const Json& doubt : answer.at("doubts"))
    text += fmt::format("Faults may be unseen: {}\n", printable(doubt.get<std::string>()));
  return text + fmt::format("Status: {}\n", status_as_word(status_of(answer)));
}

}  // namespace

CommandSpec path_command() {
  return {
      .name = "path",
      .summary = "Show the way between two hosts, hop by hop; it exits as check does",
      .examples =
          "  infiniband_exporter path node00001 node00030                     each pair of like-named adapters, both "
          "ways\n"
          "  infiniband_exporter path node00001:mlx5_0 lid:43 --url=http://head:9315\n",
      .audience = kReading | kAsking,
      .operands = "FROM TO",
      .flags = {kIntervalFlag},
      .formats = {Format::json},
      .interval = 1s,
      .exits_with_status = true,
      .run = [](const Config& config) { return ask_and_print(config, "/api/v1/path", {paths_as_text, exit_code_of}); }};
}

}  // namespace ibx::app
