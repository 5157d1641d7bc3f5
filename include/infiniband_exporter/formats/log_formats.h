#pragma once

#include <span>

#include "infiniband_exporter/formats/job_log.h"

namespace ibx::formats {

// One kind of message. The fields that differ between versions are found by the words before them, wherever they stand.
struct LogFormat {
  static constexpr std::size_t kShortestAnchor = 9;

  std::string_view anchor;  // What every such line holds.
  LogKind kind;
  std::string_view library{};
  std::string_view also{};  // It must hold this too.
  std::optional<unsigned> status{};
  unsigned more_lines = 0;  // So many following lines may belong to it.
};

// The first that fits a line counts. There are 64 at most.
std::span<const LogFormat> log_formats();

// The host and the process that printed a line, from the text before its message. Empty if it does not say.
std::pair<std::string_view, std::string_view> printer_of(std::string_view prefix);
std::optional<unsigned> status_in(std::string_view line);
std::optional<WallTime> time_in(std::string_view line);
// The value after `marker`, up to the first letter that no name or address has. Empty if there is none.
std::string_view value_after(std::string_view line, std::string_view marker);
// Fills the fields that are still empty.
void read_log_fields(std::string_view line, LogError& error);

}  // namespace ibx::formats
