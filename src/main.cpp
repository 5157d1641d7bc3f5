#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "infiniband_exporter/analysis/verdict/verdict.h"
#include "infiniband_exporter/app/process.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/sources/discovery/libibnetdisc.h"

namespace ibx::app {
namespace {

// The exit status, if it worked.
Result<int> run(const Config& config) {
  const auto success = [] { return EXIT_SUCCESS; };
  switch (config.mode) {
    case Mode::print:
      return write_all(STDOUT_FILENO, config.text_to_print).map(success);
    case Mode::command:
      return find_command(config.command)->run(config);
    case Mode::runonce:
      return run_once(config).map(success);
    default:
      return run_daemon(config).map(success);
  }
}

int run_and_log_errors(const Config& config, int failure) {
  enlarge_descriptor_table();
  log::configure(config.log_level, config.log_format, config.log_conditions);
  for (const std::string& remark : config.idle_flags) log::warn(remark);
  const auto result = run(config);
  const bool asks_only = config.mode != Mode::daemon && config.mode != Mode::runonce;
  if (!result && asks_only) fmt::print(stderr, "infiniband_exporter: {}\n", printable(result.error().message));
  if (!result && !asks_only) log::error(result.error().message);
  return result.value_or(failure);
}

int run(const std::vector<std::string>& arguments) {
  if (!arguments.empty() && arguments.front() == sources::kDiscoveryCommand) {
    return sources::run_discovery_child(std::span(arguments).subspan(1));
  }
  const auto config = parse_command_line(arguments);
  // Also for a command line that cannot be parsed, since a script takes exit code 1 for a warning.
  const bool exits_with_status = std::ranges::any_of(all_commands(), [&](const CommandSpec& command) {
    return command.exits_with_status &&
           (config ? config->command == command.name : std::ranges::count(arguments, command.name) > 0);
  });
  const int failure = exits_with_status ? static_cast<int>(Status::unknown) : EXIT_FAILURE;
  if (!config) {
    fmt::print(stderr, "infiniband_exporter: {}\n", printable(config.error().message));
    return failure;
  }
  const auto work = [&] { return run_and_log_errors(*config, failure); };
  const bool is_node_check = exits_with_status && config->urls.empty() && !config->collectors.has("switch");
  return is_node_check ? run_in_expendable_child(work, failure) : work();
}

}  // namespace
}  // namespace ibx::app

int main(int argc, char** argv) {
  ibx::app::prepare_process();
  return ibx::app::run({argv + 1, argv + argc});
}
