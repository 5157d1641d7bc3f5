#include <algorithm>
#include <cstdlib>
#include <thread>

#include "infiniband_exporter/app/commands.h"
#include "infiniband_exporter/app/exporter.h"
#include "infiniband_exporter/app/json_views.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {
namespace {

using diagnosis::Finding;
using diagnosis::Report;
using diagnosis::Severity;

constexpr std::size_t kMostLinesOfACheck = 20;
constexpr std::array<std::string_view, 4> kStatusNames{"OK", "WARNING", "CRITICAL", "UNKNOWN"};
constexpr std::array<std::string_view, 4> kStatusColours{"1;32", "1;33", "1;31", "1;35"};
constexpr std::array<std::string_view, 3> kSeverityColours{"36", "33", "31"};
constexpr std::string_view kDim = "2";

bool is_terminal(int fd) {
  const char* terminal = std::getenv("TERM");
  return ::isatty(fd) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

// One line on standard error that rewrites itself, if someone is watching.
void show_progress(std::string_view text) {
  if (is_terminal(STDERR_FILENO)) std::ignore = write_all(STDERR_FILENO, fmt::format("\r\x1b[K{}", text));
}

std::string counted(std::size_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string describe_scope(const Observation& observation) {
  std::vector<std::string> parts;
  if (observation.fabric && observation.fabric->topology_is_current()) {
    const auto owned = [&fabric = *observation.fabric](fabric::NodeType type) {
      return std::ranges::count_if(fabric.topology->devices, [&](const auto& device) {
        return device.type == type && fabric.shard.owns(device.guid);
      });
    };
    parts.push_back(counted(owned(fabric::NodeType::sw), "switch", "switches"));
    parts.push_back(counted(owned(fabric::NodeType::hca), "HCA port", "HCA ports"));
  }
  if (observation.host && !observation.host->devices.empty()) {
    parts.push_back(counted(observation.host->devices.size(), "local adapter", "local adapters"));
  }
  return parts.empty() ? "nothing" : join(parts, ", ");
}

class TextReport {
 public:
  TextReport(const Observation& observation, const Report& report, CheckStatus status) : report_(report) {
    const auto index = static_cast<std::size_t>(status);
    text =
        fmt::format("{}: {} critical, {}, {} info; checked {}\n", paint(kStatusColours[index], kStatusNames[index]),
                    report.count(Severity::critical), counted(report.count(Severity::warning), "warning", "warnings"),
                    report.count(Severity::info), describe_scope(observation));
    if (const auto doubt = observation.doubt(report))
      text += fmt::format("Faults may be unseen: {}\n", printable(*doubt));
    for (const Finding& finding : report.findings)
      check_width_ = std::max(check_width_, spec_of(finding.check).name.size());
    for (auto first = report.findings.begin(); first != report.findings.end();) {
      const auto last = std::find_if(first, report.findings.end(), [&](const Finding& finding) {
        return finding.check != first->check || finding.severity != first->severity;
      });
      add_group({first, last});
      first = last;
    }
    add_skipped();
  }

  std::string text;

 private:
  std::string paint(std::string_view colour, std::string_view words) const {
    return coloured_ ? fmt::format("\x1b[{}m{}\x1b[0m", colour, words) : std::string(words);
  }

  void add_group(std::span<const Finding> findings) {
    constexpr std::size_t kSeverityWidth = 8;
    const diagnosis::CheckSpec& spec = spec_of(findings.front().check);
    const Severity severity = findings.front().severity;
    const std::string lead = fmt::format("{}  {:{}}  ",
                                         paint(kSeverityColours[static_cast<std::size_t>(severity)],
                                               fmt::format("{:{}}", to_string(severity), kSeverityWidth)),
                                         spec.name, check_width_);
    const std::string indent(kSeverityWidth + check_width_ + 4, ' ');
    text += '\n';
    for (const Finding& finding : findings.first(std::min(findings.size(), kMostLinesOfACheck))) {
      text += lead + printable(finding.summary()) + '\n';
    }
    if (findings.size() > kMostLinesOfACheck) {
      text += fmt::format("{}and {} more; --format=json lists all\n", indent, findings.size() - kMostLinesOfACheck);
    }
    text += indent + paint(kDim, fmt::format("Next: {}", spec.advice)) + '\n';
  }

  void add_skipped() {
    std::map<std::string, std::vector<std::string>> by_reason;
    for (const auto& [check, reason] : report_.skipped) by_reason[reason].emplace_back(spec_of(check).name);
    if (!by_reason.empty()) text += '\n';
    for (const auto& [reason, checks] : by_reason) {
      text += paint(kDim, fmt::format("Skipped, as {} ({})", printable(reason), join(checks, ", "))) + '\n';
    }
  }

  const Report& report_;
  const bool coloured_ = is_terminal(STDOUT_FILENO) && std::getenv("NO_COLOR") == nullptr;
  std::size_t check_width_ = 0;
};

Observation observe_twice(Observer& observer, Duration interval) {
  const auto observe = [&] { return observer.observe(Duration::zero(), Clock::now() + kLongestDuration); };
  show_progress(observer.topology() != nullptr ? "Discovering and reading the fabric..." : "Reading this host...");
  Observation first = observe();
  const std::string scope = describe_scope(first);
  if (interval == Duration::zero() || scope == "nothing") {
    first.history.reset();
    return first;
  }
  const Time second_at = Clock::now() + interval;
  for (Time now = Clock::now(); now < second_at; now = Clock::now()) {
    show_progress(fmt::format("Read {}; again in {}...", scope,
                              format_duration(std::chrono::ceil<std::chrono::seconds>(second_at - now))));
    std::this_thread::sleep_until(std::min(second_at, now + 1s));
  }
  show_progress(fmt::format("Reading {} again...", scope));
  return observe();
}

}  // namespace

Result<CheckStatus> run_check(const Config& config) {
  const auto exporter = Exporter::create(config);
  if (!exporter) return fail(exporter.error());
  const Observation observation = observe_twice((*exporter)->main(), config.check_interval);
  show_progress("");
  const Report report = observation.diagnose();
  CheckStatus status = observation.doubt(report) ? CheckStatus::unknown : CheckStatus::ok;
  if (report.count(Severity::warning) > 0) status = CheckStatus::warning;
  if (report.count(Severity::critical) > 0) status = CheckStatus::critical;
  const std::string text = config.check_format == CheckFormat::json ? findings_json(observation, report)
                                                                    : TextReport(observation, report, status).text;
  return write_all(STDOUT_FILENO, text).map([&] { return status; });
}

}  // namespace ibx::app
