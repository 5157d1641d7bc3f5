#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/verdict.h"

namespace ibx::app {

Result<int> run_check(const Config& config) {
  const WallTime started = system_clock().wall(system_clock().now());
  const auto render = [&](const api::Json& report) {
    return config.format == Format::line ? report_as_line(report) : report_as_text(report, started, config.verbose);
  };
  return ask_and_print(config, "/api/v1/findings",
                       {render, [](const api::Json& report) { return static_cast<int>(status_of(report)); }});
}

}  // namespace ibx::app
