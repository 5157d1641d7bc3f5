#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/base/time.h"

namespace ibx {

struct Command {
  std::vector<std::string> argv;                     // No shell. argv[0] is looked up in PATH, then in /usr/sbin.
  std::vector<std::string> environment{};            // NAME=value, added to our own.
  std::vector<std::string_view> hidden_variables{};  // Of our own, it does not get those that start with one of these.
  bool sudo = false;
  Duration timeout = 10s;
  Duration extended_timeout{};  // Up to this, output earns it `timeout` more, or as long again as it has run.
  std::size_t output_limit = kMebibyte;
  Cancelled cancelled{};
};

struct CommandOutput {
  std::string out;
  std::string err;             // The first few kilobytes.
  std::optional<Error> error;  // Unless it exited 0. What it printed until then is kept.
};

// Runs a command in a process group of its own, and ends the whole group on a timeout, on cancellation or
// past the output limit. A process that survives that is reaped by a later call, and never waited for.
CommandOutput run_command(const Command& command);

// Calls work(0) ... work(count - 1) on at most `threads` threads, and returns when all have returned.
void run_parallel(std::size_t count, std::size_t threads, const std::function<void(std::size_t)>& work);

}  // namespace ibx
