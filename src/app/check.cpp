#include <thread>

#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/app/commands.h"
#include "infiniband_exporter/app/exporter.h"
#include "infiniband_exporter/app/terminal.h"
#include "infiniband_exporter/app/verdict.h"
#include "infiniband_exporter/base/file.h"

namespace ibx::app {
namespace {

std::string observe_twice(Observer& observer, Duration interval) {
  const auto observe = [&] {
    const analysis::Situation situation = observer.observe(Duration::zero(), Steady::now() + kLongestDuration);
    return api::findings_json(situation, system_clock().now());
  };
  show_progress(observer.has_fabric() ? "Discovering and reading the fabric..." : "Reading this host...");
  std::string first = observe();
  const std::string scope = describe_scope(api::Json::parse(first));
  if (interval == Duration::zero() || scope == "nothing") return first;
  const Time second_at = Steady::now() + interval;
  for (Time now = Steady::now(); now < second_at; now = Steady::now()) {
    show_progress(fmt::format("Read {}; again in {}...", scope,
                              format_duration(std::chrono::ceil<std::chrono::seconds>(second_at - now))));
    std::this_thread::sleep_until(std::min(second_at, now + 1s));
  }
  show_progress(fmt::format("Reading {} again...", scope));
  return observe();
}

Result<CheckStatus> print_report(const Config& config, const std::string& json, WallTime started) {
  try {
    const api::Json report = api::Json::parse(json);
    const CheckStatus status = status_of(report);
    const std::string text = config.format == Format::json   ? api::dump(report) + '\n'
                             : config.format == Format::line ? report_as_line(report)
                                                             : report_as_text(report, started, config.verbose);
    return write_all(STDOUT_FILENO, text).map([&] { return status; });
  } catch (const api::Json::exception& exception) {
    return fail("the answer is not this exporter's findings: {}", exception.what());
  }
}

}  // namespace

Result<CheckStatus> run_check(const Config& config) {
  const WallTime started = system_clock().wall(system_clock().now());
  if (!config.remote.url.empty()) {
    return fetch(config.remote, "/api/v1/findings").and_then([&](const std::string& json) {
      return print_report(config, json, started);
    });
  }
  const auto exporter = Exporter::create(config);
  if (!exporter) return fail(exporter.error());
  const std::string json = observe_twice((*exporter)->main(), config.check_interval);
  show_progress("");
  return print_report(config, json, started);
}

}  // namespace ibx::app
