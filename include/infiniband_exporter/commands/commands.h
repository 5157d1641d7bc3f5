#pragma once

#include "infiniband_exporter/app/config.h"

namespace ibx::app {

// Checks the flags alone, and opens no file.
Result<Config> parse_command_line(const std::vector<std::string>& arguments);

// Serves until SIGTERM or SIGINT.
Result<> run_daemon(const Config& config);

// A failing fabric is no error here: the file says so.
Result<> run_once(const Config& config);

// The exit codes of `check`, which are Nagios'.
enum class CheckStatus : std::uint8_t { ok, warning, critical, unknown };

// These return their exit status.
Result<int> run_check(const Config& config);
Result<int> run_events(const Config& config);
Result<int> run_path(const Config& config);
Result<int> run_routes(const Config& config);
Result<int> run_probe(const Config& config);
Result<int> run_cables(const Config& config);
Result<int> run_report(const Config& config);

// The contents of docs/metrics.md.
std::string metric_reference();

}  // namespace ibx::app
