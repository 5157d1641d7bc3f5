#pragma once

#include "infiniband_exporter/analysis/explain/meaning.h"

namespace ibx::analysis {

// What a job's log shows by itself.
struct LogReading {
  const formats::LogEntry* first =
      nullptr;  // Null if the log has no error that is known here, or the job survived all.
  Meaning meaning{};
  std::string peer{};  // By its name, if the log or `host_at` tells that.
  std::size_t hosts_naming_peer = 0;
  std::optional<WallTime> time{};  // Of a hang, when it began.
  bool has_zone = false;
  std::vector<std::string> hosts{};  // That the log names.
};

// `host_at` has the hosts' names by their addresses.
LogReading read_log(const formats::JobLog& log, const std::map<std::string, std::string>& host_at);

}  // namespace ibx::analysis
