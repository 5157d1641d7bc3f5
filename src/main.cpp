#include <algorithm>
#include <cstdlib>

#include "infiniband_exporter/app/process.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/sources/discovery/native.h"

namespace ibx::app {
namespace {

// The exit status, if it worked.
Result<int> run(const Config& config) {
  const auto success = [] { return EXIT_SUCCESS; };
  switch (config.mode) {
    case Mode::print:
      return write_all(STDOUT_FILENO, config.text_to_print).map(success);
    case Mode::metrics:
      return write_all(STDOUT_FILENO, metric_reference()).map(success);
    case Mode::check:
      return run_check(config);
    case Mode::events:
      return run_events(config);
    case Mode::path:
      return run_path(config);
    case Mode::routes:
      return run_routes(config);
    case Mode::probe:
      return run_probe(config);
    case Mode::cables:
      return run_cables(config);
    case Mode::report:
      return run_report(config);
    case Mode::runonce:
      return run_once(config).map(success);
    default:
      return run_daemon(config).map(success);
  }
}

int run(const std::vector<std::string>& arguments) {
  if (!arguments.empty() && arguments.front() == sources::kDiscoveryCommand) {
    return sources::run_discovery_child(std::span(arguments).subspan(1));
  }
  const auto config = parse_command_line(arguments);
  const auto is_named = [&](std::string_view name) { return std::ranges::count(arguments, name) > 0; };
  const bool checking = config
                            ? config->mode == Mode::check || config->mode == Mode::path || config->mode == Mode::probe
                            : is_named("check") || is_named("path") || is_named("probe");
  const int failure = checking ? static_cast<int>(CheckStatus::unknown) : EXIT_FAILURE;
  if (!config) {
    fmt::print(stderr, "infiniband_exporter: {}\n", printable(config.error().message));
    return failure;
  }
  log::configure(config->log_level, config->log_format, config->log_conditions);
  for (const std::string& remark : config->idle_flags) log::warn(remark);
  const auto result = run(*config);
  const bool has_log = config->mode == Mode::daemon || config->mode == Mode::runonce || config->mode == Mode::check;
  const bool asks_only = !has_log || !config->remote.url.empty();
  if (!result && asks_only) fmt::print(stderr, "infiniband_exporter: {}\n", printable(result.error().message));
  if (!result && !asks_only) log::error(result.error().message);
  return result.value_or(failure);
}

}  // namespace
}  // namespace ibx::app

int main(int argc, char** argv) {
  ibx::app::prepare_process();
  return ibx::app::run({argv + 1, argv + argc});
}
