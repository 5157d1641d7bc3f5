#pragma once

#include "infiniband_exporter/analysis/verdict.h"
#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/commands/commands.h"

// What `check` makes of the JSON of /api/v1/findings, whether it is this process's own or a daemon's. A daemon's is
// untrusted, and may be of an earlier release. Each throws a Json::exception for another shape.
namespace ibx::app {

analysis::Status status_of(const api::Json& report);  // Also of /api/v1/path.
inline int exit_code_of(const api::Json& report) { return static_cast<int>(status_of(report)); }
std::string status_as_word(analysis::Status status);  // "WARNING", in its colour.
std::string describe_dump(const api::Json& answer);   // "the dump ibdiagnet2.db_csv of 2026-01-15 13:00:00"
std::string describe_scope(const api::Json& report);  // "6 switches, 16 HCA ports"
std::string report_as_text(const api::Json& report, WallTime started, bool lists_skipped);
std::string report_as_line(const api::Json& report);  // At most 200 bytes, with its line end.

}  // namespace ibx::app
