#pragma once

#include "infiniband_exporter/analysis/explain/meaning.h"

namespace ibx::analysis {

using LogEntries = std::vector<const formats::LogEntry*>;

// Stamps decide where both lines have one, since the file's order is not that of time across hosts.
bool is_before(const formats::LogEntry& one, const formats::LogEntry& other);

// False only if the log shows that they are of different hosts, ranks or files.
bool may_share_printer(const formats::LogEntry& one, const formats::LogEntry& other);

// In lower case, and without its domain.
std::string short_name(std::string_view host);

// A hang is reported a whole timeout after it began.
std::optional<WallTime> start_of(const formats::LogEntry& entry);

// The entries with a role that the job did not get over, in the log's order.
LogEntries not_survived(const formats::JobLog& log);

}  // namespace ibx::analysis
