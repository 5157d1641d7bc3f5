#pragma once

#include "infiniband_exporter/answers/verdict.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {

// Pieces of text that several commands print.

std::string status_as_word(Status status);             // "WARNING", in its colour.
std::string describe_dump(const answers::Dump& dump);  // "the dump ibdiagnet2.db_csv of 2026-01-15 13:00:00"
std::string describe_scope(const answers::Report::Checked& checked);  // "6 switches, 16 HCA ports"
// " (jobs 4711, 4712; pod ml/train-0)", or nothing.
std::string describe_users(const std::vector<std::string>& jobs, const std::vector<std::string>& pods);
std::string describe_gaps(const answers::Watched& watched);  // Lines that say when nobody was watching.
std::string event_lines(std::span<const answers::Event> events);
std::string lines_of(std::string_view lead, const std::vector<std::string>& texts);

// Empty if the value is absent.
inline std::string figure(std::optional<double> value, fmt::format_string<double> format, double scale = 1) {
  return value ? fmt::format(format, *value * scale) : "";
}

// What `check` prints.
std::string report_as_text(const answers::Report& report, WallTime started, bool lists_skipped);
std::string report_as_line(const answers::Report& report);  // At most 200 bytes, with its line end.

}  // namespace ibx::app
