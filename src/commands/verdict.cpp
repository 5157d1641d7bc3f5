#include "infiniband_exporter/commands/verdict.h"

#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/directory.h"
#include "infiniband_exporter/commands/terminal.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::app {
namespace {

using api::Json;

constexpr std::size_t kMostLinesOfACheck = 20;
constexpr std::size_t kLongestLine = 199;
constexpr std::size_t kSeverityWidth = 8;
constexpr std::array<std::string_view, 4> kStatusNames{"OK", "WARNING", "CRITICAL", "UNKNOWN"};
constexpr std::array<std::string_view, 4> kStatusColours{"1;32", "1;33", "1;31", "1;35"};
constexpr std::string_view kDim = "2";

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
  std::vector<std::string> lines;
  std::vector<std::string> lost_hosts;
  for (const Json& finding : findings) {
    if (finding.contains("lost_host")) lost_hosts.push_back(text_at(finding, "lost_host"));
  }
  for (const Json& finding : findings) {
    if (lost_hosts.size() > 1 && finding.contains("lost_host")) continue;
    lines.push_back(fmt::format("{}{}{}{}",
                                finding.contains("exposure") ? fmt::format("[{}] ", text_at(finding, "exposure")) : "",
                                text_at(finding, "summary"), describe_jobs(finding), describe_since(finding, started)));
  }
  for (const std::string& line : std::span(lines).first(std::min(lines.size(), kMostLinesOfACheck)))
    text += lead + line + '\n';
  if (lines.size() > kMostLinesOfACheck)
    text += fmt::format("{}and {} more; --format=json lists all\n", indent, lines.size() - kMostLinesOfACheck);
  if (lost_hosts.size() > 1)
    text += fmt::format("{}{} hosts have no link: {}\n", lead, lost_hosts.size(), formats::fold_hostlist(lost_hosts));
  text += indent + painted(kDim, "Next: " + text_at(findings.front(), "advice")) + '\n';
  std::set<std::string> commands{"", printable(findings.front().value("command", ""))};
  for (const Json& finding : findings) {
    const std::string command = printable(finding.value("command", ""));
    if (commands.insert(command).second) text += indent + painted(kDim, fmt::format("Also run `{}`.", command)) + '\n';
  }
  return text;
}

std::string silenced_as_text(const Json& silenced) {
  std::map<std::string, std::vector<const Json*>> by_entry;
  for (const Json& finding : silenced) {
    const Json& entry = finding.at("silence");
    const auto until = parse_moment(text_at(entry, "until"), {});
    by_entry[fmt::format("{}{}{}{}", text_at(entry, "match"), until ? " until " + format_local(*until) : "",
                         text_at(entry, "comment").empty() ? "" : ", ", text_at(entry, "comment"))]
        .push_back(&finding);
  }
  std::string text = by_entry.empty() ? "" : "\n";
  for (const auto& [entry, findings] : by_entry) {
    const std::string more = findings.size() > 1 ? fmt::format(", and {} more", findings.size() - 1) : "";
    text += painted(kDim, fmt::format("Silenced ({}): {} {}{}", entry, text_at(*findings.front(), "check"),
                                      text_at(*findings.front(), "brief"), more)) +
            '\n';
  }
  return text;
}

std::string recent_events_as_text(const Json& report) {
  const Json events = report.value("recent_events", Json::array());
  if (events.empty()) return "";
  const std::size_t count = report.at("recent_event_count");
  std::string text =
      fmt::format("\nIn the last 24 hours, at their links{}:\n",
                  count > events.size() ? fmt::format(" (the latest {} of {})", events.size(), count) : "");
  for (const Json& event : events)
    text += fmt::format("{} {}\n", painted(kDim, local_time_at(event, "time")), text_at(event, "summary"));
  return text;
}

std::string skipped_as_text(const Json& report) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const Json& skipped : report.at("skipped"))
    by_reason[text_at(skipped, "reason")].push_back(text_at(skipped, "check"));
  std::string text = by_reason.empty() ? "" : "\n";
  for (const auto& [reason, checks] : by_reason)
    text += painted(kDim, fmt::format("Skipped, as {} ({})", reason, join(checks, ", "))) + '\n';
  for (const Json& part : report.value("skipped_in_part", Json::array()))
    text += painted(kDim, fmt::format("Skipped in part, as {} ({})", text_at(part, "reason"), text_at(part, "check"))) +
            '\n';
  return text;
}

// It is no doubt, since most hosts have no access to a fabric. But whoever meant to check one must learn of it.
std::optional<std::string> why_no_fabric(const Json& report) {
  for (const Json& skipped : report.at("skipped")) {
    if (skipped.value("code", "") == to_string(analysis::Skip::Code::no_fabric)) return text_at(skipped, "reason");
  }
  return std::nullopt;
}

// Cuts between characters.
std::string shortened(std::string text, std::size_t length) {
  if (text.size() <= length) return text;
  for (length -= 3; (static_cast<unsigned char>(text[length]) & 0xc0U) == 0x80;) --length;
  return text.substr(0, length) + "...";
}

// What made the verdict, the most telling first.
std::vector<std::string> reasons_of(const Json& report) {
  std::vector<std::string> reasons;
  bool has_count = false;
  for (const Json& finding : report.at("findings")) {
    if (finding.at("severity") == "info") continue;
    const bool is_count = finding.value("whole_host", false);
    reasons.insert(is_count ? reasons.begin() : reasons.end(),
                   text_at(finding, finding.contains("brief") ? "brief" : "summary"));
    has_count = has_count || is_count;
  }
  for (const std::string& doubt : report.value("doubts", std::vector<std::string>()))
    reasons.push_back(printable(doubt));
  const Json checked = report.value("checked", Json::object());
  const std::size_t ports = checked.value("data_ports", 0U);
  const std::size_t active = checked.value("active_data_ports", 0U);
  const bool is_host_alone = ports > 0 && checked.at("switches").is_null();
  if (!has_count && (active < ports || (reasons.empty() && is_host_alone)))
    reasons.insert(reasons.begin(), fmt::format("{} of {}", active, counted(ports, "port", "ports")));
  if (reasons.empty()) reasons.push_back("checked " + describe_scope(report));
  if (const auto reason = why_no_fabric(report)) reasons.push_back(*reason);
  if (report.contains("dump")) reasons.front().insert(0, fmt::format("in {}, ", describe_dump(report)));
  return reasons;
}

}  // namespace

std::string report_as_line(const Json& report) {
  const std::vector<std::string> reasons = reasons_of(report);
  const auto rest = [&](std::size_t told) {
    return told < reasons.size() ? fmt::format("; and {} more", reasons.size() - told) : "";
  };
  std::string line =
      shortened(fmt::format("{}: {}", kStatusNames[static_cast<std::size_t>(status_of(report))], reasons.front()),
                kLongestLine - rest(1).size());
  std::size_t told = 1;
  for (; told < reasons.size() && line.size() + 2 + reasons[told].size() + rest(told + 1).size() <= kLongestLine;
       ++told)
    line += "; " + reasons[told];
  return line + rest(told) + '\n';
}

analysis::Status status_of(const Json& report) {
  using enum analysis::Status;
  if (report.contains("status")) return analysis::parse_status(text_at(report, "status")).value_or(unknown);
  // A daemon from before `status` leaves it to us. Its answer for a path has the findings within each path.
  analysis::Status status =
      report.value("conclusive", true) && report.value("doubts", Json::array()).empty() ? ok : unknown;
  const auto weigh = [&](const Json& holder) {
    for (const Json& finding : holder.at("findings"))
      status = worse_of(status, analysis::parse_status(text_at(finding, "severity")).value_or(ok));
  };
  if (!report.contains("paths")) weigh(report);
  for (const Json& path : report.value("paths", Json::array())) {
    if (!path.at("complete").get<bool>()) status = critical;
    for (const char* key : {"hops", "alternatives"}) std::ranges::for_each(path.at(key), weigh);
  }
  for (const Json& end : report.value("ends", Json::array()))
    status = end.at("answers").get<bool>() ? status : critical;
  return status;
}

std::string status_as_word(analysis::Status status) {
  return painted(kStatusColours[static_cast<std::size_t>(status)], kStatusNames[static_cast<std::size_t>(status)]);
}

std::string describe_dump(const Json& answer) {
  const Json& dump = answer.at("dump");
  const auto time = parse_moment(text_at(dump, "taken_at"), {});
  return fmt::format("the dump {} of {}{}", text_at(dump, "file"), time ? format_local(*time) : "?",
                     dump.at("time_source") == "file" ? ", by the file's date" : "");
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

std::string report_as_text(const Json& report, WallTime started, bool lists_skipped) {
  std::string text = fmt::format(
      "{}: {} critical, {}, {} info; checked {}", status_as_word(status_of(report)), count_of(report, "critical"),
      counted(count_of(report, "warning"), "warning", "warnings"), count_of(report, "info"), describe_scope(report));
  if (report.contains("dump")) text += " in a dump";
  if (const auto reason = why_no_fabric(report)) text += "; " + *reason;
  const Json silenced = report.value("silenced", Json::array());
  if (!silenced.empty()) text += fmt::format("; {} silenced", silenced.size());
  text += '\n';
  for (const std::string& doubt : report.value("doubts", std::vector<std::string>()))
    text += fmt::format("Faults may be unseen: {}\n", printable(doubt));
  for (const std::string& note : report.value("notes", std::vector<std::string>()))
    text += fmt::format("Note: {}\n", printable(note));

  if (report.contains("dump")) started = WallTime::min();  // All its findings have the dump's own time.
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
  text += silenced_as_text(silenced) + recent_events_as_text(report);
  return lists_skipped || !report.at("conclusive").get<bool>() ? text + skipped_as_text(report) : text;
}

}  // namespace ibx::app
