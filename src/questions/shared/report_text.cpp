#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/questions/phrases.h"
#include "infiniband_exporter/questions/terminal.h"

namespace ibx::app {
namespace {

constexpr std::size_t kMostLinesOfACheck = 20;
constexpr std::size_t kLongestLine = 199;
constexpr std::size_t kSeverityWidth = 8;

std::string finding_as_line(const answers::Finding& finding, WallTime started) {
  std::string line = finding.exposure.empty() ? "" : fmt::format("[{}] ", finding.exposure);
  line += finding.summary + describe_users(finding.jobs.value_or(std::vector<std::string>()), finding.pods);
  if (finding.since < started) line += painted(kDim, fmt::format(" (since {})", format_local(finding.since)));
  return line;
}

// Findings of one check and severity, and what to do about them.
std::string group_as_text(std::span<const answers::Finding> findings, std::size_t check_width, WallTime started) {
  constexpr std::array<std::string_view, 3> kColours{"36", "33", "31"};
  const answers::Finding& first = findings.front();
  const std::string severity = fmt::format("{:{}}", to_string(first.severity), kSeverityWidth);
  const std::string lead =
      fmt::format("{}  {:{}}  ", painted(kColours.at(static_cast<std::size_t>(first.severity)), severity), first.check,
                  check_width);
  const std::string indent(kSeverityWidth + check_width + 4, ' ');

  std::vector<std::string> lost_hosts;
  for (const answers::Finding& finding : findings) {
    if (!finding.lost_host.empty()) lost_hosts.push_back(finding.lost_host);
  }
  std::string text = "\n";
  std::size_t lines = 0;
  for (const answers::Finding& finding : findings) {
    if (lost_hosts.size() > 1 && !finding.lost_host.empty()) continue;
    if (++lines <= kMostLinesOfACheck) text += lead + finding_as_line(finding, started) + '\n';
  }
  if (lines > kMostLinesOfACheck)
    text += fmt::format("{}and {} more; --format=json lists all\n", indent, lines - kMostLinesOfACheck);
  if (lost_hosts.size() > 1)
    text += fmt::format("{}{} hosts have no link: {}\n", lead, lost_hosts.size(), formats::fold_hostlist(lost_hosts));
  text += indent + painted(kDim, "Next: " + first.advice) + '\n';

  // The advice has the first finding's commands.
  std::set<std::string> shown;
  for (const answers::Finding& finding : findings.first(std::min(findings.size(), kMostLinesOfACheck))) {
    if (finding.commands.empty() || !shown.insert(finding.commands.front()).second || &finding == &first) continue;
    text += indent +
            painted(kDim, fmt::format("For {}: `{}`", finding.place.describe_near(), finding.commands.front())) + '\n';
  }
  return text;
}

std::string findings_as_text(const std::vector<answers::Finding>& findings, WallTime started) {
  std::size_t check_width = 0;
  for (const answers::Finding& finding : findings) check_width = std::max(check_width, finding.check.size());
  std::string text;
  for (auto first = findings.begin(); first != findings.end();) {
    const auto last = std::find_if(first, findings.end(), [&](const answers::Finding& finding) {
      return finding.check != first->check || finding.severity != first->severity;
    });
    text += group_as_text({first, last}, check_width, started);
    first = last;
  }
  return text;
}

std::string silenced_as_text(const std::vector<answers::Finding>& silenced) {
  std::map<std::string, std::vector<const answers::Finding*>> by_entry;
  for (const answers::Finding& finding : silenced) {
    const answers::Silence silence = finding.silence.value_or(answers::Silence());
    std::string entry = silence.match;
    if (const auto until = parse_moment(silence.until, {})) entry += " until " + format_local(*until);
    if (!silence.comment.empty()) entry += ", " + silence.comment;
    by_entry[entry].push_back(&finding);
  }
  std::string text = by_entry.empty() ? "" : "\n";
  for (const auto& [entry, findings] : by_entry) {
    const std::string more = findings.size() > 1 ? fmt::format(", and {} more", findings.size() - 1) : "";
    text += painted(kDim, fmt::format("Silenced ({}): {} {}{}", entry, findings.front()->check, findings.front()->brief,
                                      more)) +
            '\n';
  }
  return text;
}

std::string recent_events_as_text(const answers::Report& report) {
  const std::size_t shown = report.recent_events.size();
  if (shown == 0) return "";
  const std::size_t count = report.recent_event_count;
  const std::string part = count > shown ? fmt::format(" (the latest {} of {})", shown, count) : "";
  return fmt::format("\nIn the last 24 hours, at their links{}:\n{}", part, event_lines(report.recent_events));
}

std::string traffic_as_text(const answers::Report& report) {
  if (report.rails.empty()) return "";
  const auto gigabits = [](std::optional<double> bytes) {
    return bytes ? fmt::format("{:.2f}", *bytes * 8e-9) : "unknown";
  };
  Table rows{{"RAIL", "PORTS", "SENDS Gb/s", "RECEIVES Gb/s", ""}};
  unsigned ports = 0;
  for (const answers::Traffic::Rail& rail : report.rails) {
    rows.push_back({rail.rail, std::to_string(rail.ports), gigabits(rail.transmit_bytes_per_second),
                    gigabits(rail.receive_bytes_per_second), rail.remark});
    ports += rail.ports;
  }
  if (report.rails.size() > 1)
    rows.push_back({"all", std::to_string(ports), gigabits(report.transmit_bytes_per_second),
                    gigabits(report.receive_bytes_per_second), ""});
  const bool has_figures = std::ranges::any_of(
      report.rails, [](const answers::Traffic::Rail& rail) { return rail.transmit_bytes_per_second.has_value(); });
  return has_figures ? '\n' + aligned(rows) : "";
}

std::string skipped_as_text(const answers::Report& report) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const answers::Report::Skip& skip : report.skipped) by_reason[skip.reason].push_back(skip.check);
  std::string text = by_reason.empty() ? "" : "\n";
  for (const auto& [reason, checks] : by_reason)
    text += painted(kDim, fmt::format("Skipped, as {} ({})", reason, join(checks, ", "))) + '\n';
  for (const auto& [check, reason] : report.skipped_in_part)
    text += painted(kDim, fmt::format("Skipped in part, as {} ({})", reason, check)) + '\n';
  return text;
}

// It is no doubt, since most hosts have no access to a fabric. But whoever meant to check one must learn of it.
std::optional<std::string> why_no_fabric(const answers::Report& report) {
  const auto skip =
      std::ranges::find(report.skipped, to_string(analysis::Skip::Code::no_fabric), &answers::Report::Skip::code);
  return skip != report.skipped.end() ? std::optional(skip->reason) : std::nullopt;
}

std::string describe_not_checked(const answers::Verdict& verdict) {
  return verdict.not_checked.empty() ? "" : "; not checked: " + join(verdict.not_checked, ", ");
}

// The subjects of which some was read, and some not.
std::string describe_partly_checked(const answers::Verdict& verdict) {
  std::vector<std::string> parts;
  for (const answers::Verdict::Coverage& row : verdict.coverage) {
    const unsigned all = row.read + row.unread + row.unsupported + row.switched_off;
    if (row.read > 0 && row.read < all) parts.push_back(fmt::format("{} ({} of {})", row.subject, row.read, all));
  }
  return parts.empty() ? "" : fmt::format("Checked in part: {}\n", join(parts, ", "));
}

// Cuts between characters.
std::string shortened(std::string text, std::size_t length) {
  if (text.size() <= length) return text;
  for (length -= 3; (static_cast<unsigned char>(text[length]) & 0xc0U) == 0x80;) --length;
  return text.substr(0, length) + "...";
}

// What made the verdict, the most important first.
std::vector<std::string> reasons_of(const answers::Report& report) {
  std::vector<std::string> reasons;
  bool has_count = false;
  for (const answers::Finding& finding : report.verdict.findings) {
    if (finding.severity == Severity::info) continue;
    reasons.insert(finding.whole_host ? reasons.begin() : reasons.end(), finding.brief);
    has_count = has_count || finding.whole_host;
  }
  std::ranges::copy(report.verdict.doubts, std::back_inserter(reasons));
  const std::size_t ports = report.checked.data_ports;
  const std::size_t active = report.checked.active_data_ports;
  const bool is_host_alone = ports > 0 && !report.checked.switches;
  if (!has_count && (active < ports || (reasons.empty() && is_host_alone)))
    reasons.insert(reasons.begin(), fmt::format("{} of {}", active, counted(ports, "port", "ports")));
  if (reasons.empty()) reasons.push_back("checked " + describe_scope(report.checked));
  if (const auto reason = why_no_fabric(report)) reasons.push_back(*reason);
  if (report.dump) reasons.front().insert(0, fmt::format("in {}, ", describe_dump(*report.dump)));
  return reasons;
}

}  // namespace

std::string report_as_line(const answers::Report& report) {
  const Status status = report.verdict.status;
  const std::vector<std::string> reasons = reasons_of(report);
  const auto rest = [&](std::size_t shown) {
    return shown < reasons.size() ? fmt::format("; and {} more", reasons.size() - shown) : "";
  };
  std::string line =
      shortened(fmt::format("{}: {}", to_upper(to_string(status)), reasons.front()), kLongestLine - rest(1).size());
  std::size_t shown = 1;
  while (shown < reasons.size() && line.size() + 2 + reasons[shown].size() + rest(shown + 1).size() <= kLongestLine)
    line += "; " + reasons[shown++];
  line += rest(shown);

  // The node check's line counts this host's ports, and so says what it is about.
  const std::string not_checked = report.checked.switches ? describe_not_checked(report.verdict) : "";
  if (status == Status::ok || line.size() + not_checked.size() <= kLongestLine) line += not_checked;
  return shortened(line, kLongestLine) + '\n';
}

std::string report_as_text(const answers::Report& report, WallTime started, bool lists_skipped) {
  const answers::Verdict& verdict = report.verdict;
  const auto count = [&](Severity severity) {
    return std::ranges::count(verdict.findings, severity, &answers::Finding::severity);
  };
  std::string text = fmt::format("{}: {} critical, {}, {} info; checked {}", status_as_word(verdict.status),
                                 count(Severity::critical), counted(count(Severity::warning), "warning", "warnings"),
                                 count(Severity::info), describe_scope(report.checked));
  if (report.dump) text += " in a dump";
  if (const auto reason = why_no_fabric(report)) text += "; " + *reason;
  if (!verdict.silenced.empty()) text += fmt::format("; {} silenced", verdict.silenced.size());
  text += describe_not_checked(verdict) + '\n';
  if (report.checked.switches) text += describe_partly_checked(verdict);
  text += lines_of("Faults may be unseen", verdict.doubts) + lines_of("Note", report.notes);
  // All findings of a dump have the dump's own time.
  text += findings_as_text(verdict.findings, report.dump ? WallTime::min() : started);
  text += silenced_as_text(verdict.silenced) + traffic_as_text(report) + recent_events_as_text(report);
  return lists_skipped || !verdict.conclusive ? text + skipped_as_text(report) : text;
}

}  // namespace ibx::app
