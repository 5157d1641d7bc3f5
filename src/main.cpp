#include <malloc.h>

#include <csignal>
#include <cstdlib>

#include "infiniband_exporter/app/commands.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/fabric/native_discovery.h"

namespace ibx::app {
namespace {

Result<> run(const Config& config) {
  switch (config.mode) {
    case Mode::print:
      return write_all(STDOUT_FILENO, config.text_to_print);
    case Mode::metrics:
      return write_all(STDOUT_FILENO, metric_reference());
    case Mode::runonce:
      return run_once(config);
    default:
      return run_daemon(config);
  }
}

int run(const std::vector<std::string>& arguments) {
  if (!arguments.empty() && arguments.front() == fabric::kDiscoveryCommand) {
    return fabric::run_discovery_child(std::span(arguments).subspan(1));
  }
  const auto config = parse_command_line(arguments);
  if (!config) {
    fmt::print(stderr, "infiniband_exporter: {}\n", printable(config.error().message));
    return EXIT_FAILURE;
  }
  log::configure(config->log_level, config->log_format);
  const auto result = run(*config);
  if (!result) log::error(result.error().message);
  return result ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace ibx::app

int main(int argc, char** argv) {
  // A failed write is handled where it happens.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Scrapes land on any of the web server's threads, and each arena would keep its own high-water mark.
  mallopt(M_ARENA_MAX, 2);
  return ibx::app::run({argv + 1, argv + argc});
}
