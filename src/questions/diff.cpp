#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/app/dump.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/phrases.h"

namespace ibx::app {
namespace {

struct DiffAnswer {
  answers::Dump old_dump{};
  answers::Dump new_dump{};
  std::vector<answers::Event> changes{};
  answers::Report report{};
};

void to_json(answers::Json& json, const DiffAnswer& answer) {
  json = {{"old", answer.old_dump}, {"new", answer.new_dump}};
  json.update(answers::Json(answer.report));
  json["changes"] = answer.changes;
}

Result<DiffAnswer> answer_diff(const Config& config) {
  const auto compared = compare_dumps(config.parameters.at("old"), config);
  if (!compared) return fail(compared.error());
  const analysis::Snapshot& after = compared->after;
  DiffAnswer answer{answers::Dump::of(compared->older), answers::Dump::of(compared->newer)};
  std::ranges::transform(compared->changes, std::back_inserter(answer.changes), answers::Event::of);
  answer.report = analysis::answer_of(after, analysis::Judge(after).judge({}), after.world->time, {});
  return answer;
}

// Many devices that changed in the same way are one line.
std::string changes_as_text(const std::vector<answers::Event>& changes, bool lists_all) {
  using namespace event_type;
  constexpr std::size_t kMostListed = 8;
  static const std::map<std::string_view, std::string_view> together{{kDeviceRenamed, "were renamed"},
                                                                     {kFirmwareChanged, "run other firmware"},
                                                                     {kCounterReset, "have had counters reset"},
                                                                     {kDeviceAdded, "are new"}};
  std::map<std::string_view, std::vector<std::string_view>> by_type;
  for (const answers::Event& change : changes) by_type[change.type].push_back(change.summary);
  std::string text;
  for (const auto& [type, summaries] : by_type) {
    if (summaries.size() > kMostListed && together.contains(type) && !lists_all) {
      text += fmt::format("{:17}  {} devices {} (--verbose lists them), such as: {}\n", type, summaries.size(),
                          together.at(type), summaries.front());
      continue;
    }
    for (const std::string_view summary : summaries) text += fmt::format("{:17}  {}\n", type, summary);
  }
  return text;
}

std::string diff_as_text(const answers::Json& json, bool is_verbose) {
  const std::vector<answers::Event> changes = json.at("changes");
  answers::Report report = json;
  report.dump = json.at("new").get<answers::Dump>();
  return fmt::format("{} from {} to {}.\n{}\n{}",
                     changes.empty() ? "No change" : counted(changes.size(), "change", "changes"),
                     describe_dump(json.at("old")), describe_dump(json.at("new")), changes_as_text(changes, is_verbose),
                     report_as_text(report, {}, is_verbose));
}

Result<int> run_diff(const Config& config) {
  const auto answer = answer_diff(config);
  if (!answer) return fail(answer.error());
  const bool is_verbose = !config.parameters.at("verbose").empty();
  return print_json(config, *answer, [&](const answers::Json& json) {
    return Rendered{diff_as_text(json, is_verbose), static_cast<int>(answer->report.verdict.status)};
  });
}

}  // namespace

Question diff_question() {
  const CommandSpec diff{.name = "diff",
                         .summary = "Say what has changed between two dumps; exit as check does",
                         .examples = "  infiniband_exporter diff yesterday/ibdiagnet2 today/ibdiagnet2\n",
                         .audience = kReading,
                         .operands = "OLD NEW",
                         .flags = {{"verbose", "", "List every change, and the checks that were skipped"}},
                         .formats = {Format::json},
                         .exits_with_status = true,
                         .asks_own_daemon = false,
                         .takes_dumps = true,
                         .common_flags = "fabric.expected-topology findings.ignore",
                         .run = run_diff};
  return {.commands = {diff}};
}

}  // namespace ibx::app
