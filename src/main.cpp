#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "infiniband_exporter/app/commands.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/sources/discovery/native.h"

namespace ibx::app {
namespace {

// All devices are read at once, and with hundreds of virtual functions the usual 1,024 would not do.
void raise_descriptor_limit() {
  constexpr rlim_t kWanted = 16384;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= kWanted) return;
  limit.rlim_cur = std::min(kWanted, limit.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// The exit status, if it worked.
Result<int> run(const Config& config) {
  const auto success = [] { return EXIT_SUCCESS; };
  switch (config.mode) {
    case Mode::print:
      return write_all(STDOUT_FILENO, config.text_to_print).map(success);
    case Mode::metrics:
      return write_all(STDOUT_FILENO, metric_reference()).map(success);
    case Mode::check:
      return run_check(config).map([](CheckStatus status) { return static_cast<int>(status); });
    case Mode::events:
      return run_events(config).map(success);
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
  const bool checking = config ? config->mode == Mode::check : std::ranges::count(arguments, "check") > 0;
  const int failure = checking ? static_cast<int>(CheckStatus::unknown) : EXIT_FAILURE;
  if (!config) {
    fmt::print(stderr, "infiniband_exporter: {}\n", printable(config.error().message));
    return failure;
  }
  log::configure(config->log_level, config->log_format, config->log_conditions);
  for (const std::string& remark : config->idle_flags) log::warn(remark);
  const auto result = run(*config);
  const bool asks_only = config->mode == Mode::events || !config->remote.url.empty();
  if (!result && asks_only) fmt::print(stderr, "infiniband_exporter: {}\n", printable(result.error().message));
  if (!result && !asks_only) log::error(result.error().message);
  return result.value_or(failure);
}

}  // namespace
}  // namespace ibx::app

int main(int argc, char** argv) {
  // A failed write is handled where it happens.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Scrapes land on any of the web server's threads, and each arena would keep its own high-water mark.
  mallopt(M_ARENA_MAX, 2);
  ibx::app::raise_descriptor_limit();
  return ibx::app::run({argv + 1, argv + argc});
}
