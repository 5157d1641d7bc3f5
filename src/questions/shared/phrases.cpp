#include "infiniband_exporter/questions/phrases.h"

#include "infiniband_exporter/questions/terminal.h"

namespace ibx::app {

std::string status_as_word(Status status) {
  constexpr std::array<std::string_view, 4> kColours{"1;32", "1;33", "1;31", "1;35"};
  return painted(kColours.at(static_cast<std::size_t>(status)), to_upper(to_string(status)));
}

std::string describe_dump(const answers::Dump& dump) {
  return fmt::format("the dump {} of {}{}", dump.file, format_local(dump.taken_at),
                     dump.time_source == "file" ? ", by the file's date" : "");
}

std::string describe_scope(const answers::Report::Checked& checked) {
  std::vector<std::string> parts;
  if (checked.switches) parts.push_back(counted(*checked.switches, "switch", "switches"));
  if (checked.hca_ports) parts.push_back(counted(*checked.hca_ports, "HCA port", "HCA ports"));
  if (checked.local_adapters > 0) parts.push_back(counted(checked.local_adapters, "local adapter", "local adapters"));
  if (checked.hosts > 0) parts.push_back(counted(checked.hosts, "host", "hosts"));
  return parts.empty() ? "nothing" : join(parts, ", ");
}

std::string describe_users(const std::vector<std::string>& jobs, const std::vector<std::string>& pods) {
  std::vector<std::string> parts;
  if (!jobs.empty()) parts.push_back((jobs.size() == 1 ? "job " : "jobs ") + join_some(jobs));
  if (!pods.empty()) parts.push_back((pods.size() == 1 ? "pod " : "pods ") + join_some(pods));
  return parts.empty() ? "" : fmt::format(" ({})", join(parts, "; "));
}

std::string describe_gaps(const answers::Watched& watched) {
  constexpr std::size_t kMostShown = 5;
  if (!watched.watched_since) return "It is not known when an exporter was watching.\n";
  const std::size_t count = watched.gaps.size();
  std::string text;
  if (count > kMostShown) text = fmt::format("Nobody was watching at {} earlier times, too.\n", count - kMostShown);
  for (const auto& [from, to] : std::span(watched.gaps).last(std::min(count, kMostShown)))
    text += fmt::format("Nobody was watching from {} to {}.\n", format_local(from), format_local(to));
  return text;
}

std::string event_lines(std::span<const answers::Event> events) {
  std::string text;
  for (const answers::Event& event : events)
    text += fmt::format("{} {}{}\n", painted(kDim, format_local(event.time)), event.summary,
                        describe_users(event.jobs, event.pods));
  return text;
}

std::string lines_of(std::string_view lead, const std::vector<std::string>& texts) {
  std::string lines;
  for (const std::string& text : texts) lines += fmt::format("{}: {}\n", lead, text);
  return lines;
}

}  // namespace ibx::app
