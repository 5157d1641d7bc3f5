#pragma once

#include <span>

#include "infiniband_exporter/questions/question.h"

namespace ibx::app {

std::span<const CommandSpec> all_commands();
const CommandSpec* find_command(std::string_view name);

// Reads --config.file too, but none of the files that the flags name.
Result<Config> parse_command_line(const std::vector<std::string>& arguments);

// Serves until SIGTERM or SIGINT.
Result<> run_daemon(const Config& config);
// A failing fabric is no error here: the file says so.
Result<> run_once(const Config& config);

}  // namespace ibx::app
