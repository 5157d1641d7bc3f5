#include "infiniband_exporter/app/verdict.h"

#include "infiniband_exporter/app/terminal.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {
namespace {

using api::Json;

constexpr std::size_t kMostLinesOfACheck = 20;
constexpr std::size_t kSeverityWidth = 8;
constexpr std::array<std::string_view, 4> kStatusNames{"OK", "WARNING", "CRITICAL", "UNKNOWN"};
constexpr std::array<std::string_view, 4> kStatusColours{"1;32", "1;33", "1;31", "1;35"};
constexpr std::string_view kDim = "2";

std::string text_at(const Json& object, const char* key) { return printable(object.at(key).get<std::string>()); }

std::size_t count_of(const Json& report, std::string_view severity) {
  return std::ranges::count(report.at("findings"), severity,
                            [](const Json& finding) { return text_at(finding, "severity"); });
}

// Only for a finding that is older than this command.
std::string describe_since(const Json& finding, WallTime started) {
  const WallTime since = parse_moment(finding.value("since", ""), started).value_or(started);
  return since < started ? painted(kDim, fmt::format(" (since {})", format_local(since))) : "";
}

// Findings of one check and severity, and what to do about them.
std::string group_as_text(std::span<const Json> findings, std::size_t check_width, WallTime started) {
  const std::string severity = text_at(findings.front(), "severity");
  const std::string_view colour = severity == "critical" ? "31" : severity == "warning" ? "33" : "36";
  const std::string lead = fmt::format("{}  {:{}}  ", painted(colour, fmt::format("{:{}}", severity, kSeverityWidth)),
                                       text_at(findings.front(), "check"), check_width);
  const std::string indent(kSeverityWidth + check_width + 4, ' ');
  std::string text = "\n";
  for (const Json& finding : findings.first(std::min(findings.size(), kMostLinesOfACheck))) {
    text += fmt::format("{}{}{}\n", lead, text_at(finding, "summary"), describe_since(finding, started));
  }
  if (findings.size() > kMostLinesOfACheck)
    text += fmt::format("{}and {} more; --format=json lists all\n", indent, findings.size() - kMostLinesOfACheck);
  return text + indent + painted(kDim, "Next: " + text_at(findings.front(), "advice")) + '\n';
}

std::string skipped_as_text(const Json& report) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const Json& skipped : report.at("skipped"))
    by_reason[text_at(skipped, "reason")].push_back(text_at(skipped, "check"));
  std::string text = by_reason.empty() ? "" : "\n";
  for (const auto& [reason, checks] : by_reason)
    text += painted(kDim, fmt::format("Skipped, as {} ({})", reason, join(checks, ", "))) + '\n';
  return text;
}

}  // namespace

CheckStatus status_of(const Json& report) {
  if (count_of(report, "critical") > 0) return CheckStatus::critical;
  if (count_of(report, "warning") > 0) return CheckStatus::warning;
  return report.at("conclusive").get<bool>() ? CheckStatus::ok : CheckStatus::unknown;
}

std::string describe_scope(const Json& report) {
  if (!report.contains("checked")) return "what the daemon watches";
  const Json& checked = report.at("checked");
  std::vector<std::string> parts;
  if (!checked.at("switches").is_null()) {
    parts.push_back(counted(checked.at("switches"), "switch", "switches"));
    parts.push_back(counted(checked.at("hca_ports"), "HCA port", "HCA ports"));
  }
  if (checked.at("local_adapters") != 0)
    parts.push_back(counted(checked.at("local_adapters"), "local adapter", "local adapters"));
  return parts.empty() ? "nothing" : join(parts, ", ");
}

std::string report_as_text(const Json& report, WallTime started) {
  const auto status = static_cast<std::size_t>(status_of(report));
  std::string text =
      fmt::format("{}: {} critical, {}, {} info; checked {}\n", painted(kStatusColours[status], kStatusNames[status]),
                  count_of(report, "critical"), counted(count_of(report, "warning"), "warning", "warnings"),
                  count_of(report, "info"), describe_scope(report));
  for (const std::string& doubt : report.value("doubts", std::vector<std::string>()))
    text += fmt::format("Faults may be unseen: {}\n", printable(doubt));

  const auto& findings = report.at("findings").get_ref<const Json::array_t&>();
  std::size_t check_width = 0;
  for (const Json& finding : findings) check_width = std::max(check_width, text_at(finding, "check").size());
  for (auto first = findings.begin(); first != findings.end();) {
    const auto last = std::find_if(first, findings.end(), [&](const Json& finding) {
      return finding.at("check") != first->at("check") || finding.at("severity") != first->at("severity");
    });
    text += group_as_text({first, last}, check_width, started);
    first = last;
  }
  return text + skipped_as_text(report);
}

}  // namespace ibx::app
