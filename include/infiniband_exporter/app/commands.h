#pragma once

#include "infiniband_exporter/app/config.h"

namespace ibx::app {

// Serves until SIGTERM or SIGINT.
Result<> run_daemon(const Config& config);

// A failing fabric is no error here: the file says so.
Result<> run_once(const Config& config);

// The exit codes of `check`, which are Nagios'.
enum class CheckStatus : std::uint8_t { ok, warning, critical, unknown };

// Prints the findings of two readings.
Result<CheckStatus> run_check(const Config& config);

// Prints the timeline.
Result<> run_events(const Config& config);

// The contents of docs/metrics.md.
std::string metric_reference();

}  // namespace ibx::app
