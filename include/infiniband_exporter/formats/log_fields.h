#pragma once

#include "infiniband_exporter/formats/log_formats.h"

namespace ibx::formats {

// The parts of a line of a job's log. The lines given have single spaces.

inline constexpr std::size_t kNowhere = std::string_view::npos;

// What the line says, by its format: kind, status, event, step and errno. `anchor_at` is from find_format().
void read_log_facts(const LogFormat& format, std::string_view line, std::string_view lower, std::size_t anchor_at,
                    LogEntry& entry);

// Who says it, of whom, and when. It fills the fields that are still empty.
void read_log_fields(std::string_view line, LogEntry& entry);

// For a line that continues an error. An errno of 0 is none.
std::optional<unsigned> status_in(std::string_view lower);
int errno_in(std::string_view lower);

// The host and the process that printed a line, from the text before its message. Empty if it does not say.
std::pair<std::string_view, std::string_view> printer_of(std::string_view prefix);

// The value after `marker`, up to the first letter that no name or address has. Empty if there is none.
std::string_view value_after(std::string_view line, std::string_view marker);

}  // namespace ibx::formats
