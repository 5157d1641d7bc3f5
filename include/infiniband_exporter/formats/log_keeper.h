#pragma once

#include <unordered_map>

#include "infiniband_exporter/formats/log_entry.h"

namespace ibx::formats {

// Chooses which entries of a log of any size are kept, in bounded memory.
class LogKeeper {
 public:
  // Whether there is room for another such entry, which it then counts. Only its facts and its host need be set.
  bool admits(const LogEntry& entry);
  // Returns it as it is stored, until the next call.
  LogEntry& add(LogEntry entry);
  void add_progress(std::string_view line, std::size_t file, std::uint64_t line_number);
  void add_unplaced(std::string_view line);
  // Dates the file's entries.
  void end_file(Zone zone, WallTime written_at);

  JobLog log;

 private:
  void store_progress();

  std::unordered_map<std::string, unsigned> times_kept_;  // By the facts, and by those with the host.
  std::size_t file_start_ = 0;                            // In the entries.
  LogEntry progress_;                                     // The latest line of progress, until an entry follows it.
};

}  // namespace ibx::formats
