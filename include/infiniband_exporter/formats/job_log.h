#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/base/time.h"

// The errors in a crashed job's log. docs/explain.md lists the formats. Every text here is untrusted.
namespace ibx::formats {

// What a line reports, without a judgement of its cause.
enum class LogKind : std::uint8_t {
  completion,     // A transfer failed, with a status unless the line is cut.
  async_event,    // The printing host's own adapter has told of something.
  failed_call,    // A call to the verbs library failed.
  timeout,        // The peer did not answer; no status is given.
  closed_socket,  // The peer's process has gone.
  follow_up,      // It only repeats that something has failed.
  killed,         // A process was ended from outside, or lost its GPU or its node.
  crashed,        // A process failed by itself, as it may also do after an error of the network.
  adapters,       // No error: it ties a host to its TCP address.
  detail,         // No error: it belongs to an earlier line.
};

struct LogError {
  LogKind kind = LogKind::follow_up;
  std::string_view library{};
  std::string line{};                     // Without colours and runs of spaces.
  std::vector<std::string> more_lines{};  // That belong to it.
  std::size_t file = 0;
  std::uint64_t line_number = 0;
  std::optional<WallTime> time{};
  std::optional<unsigned> status{};  // As in enum ibv_wc_status.
  std::optional<unsigned> peer_lid{};
  std::string host{};
  std::string process{};
  std::string device{};
  std::string peer{};  // A host's name, or its TCP address.
  std::string local_gid{};
  std::string remote_gid{};
  std::string call{};
  std::string words{};  // In lower case: the event, or why the call failed.
};

struct JobLog {
  // The same errors as a short log, which reads back as this one.
  std::string as_text() const;

  std::vector<LogError> errors{};  // In the log's order. Of a host's like errors, only the first few.
  std::uint64_t error_count = 0;
  std::map<std::string, std::string> host_at_address{};
};

// Reads a log in pieces of any size, in bounded memory.
class JobLogReader {
 public:
  void feed(std::string_view bytes);
  void end_file();
  // Reads all of a file or a pipe, and ends it.
  Result<> read(int descriptor);
  const JobLog& log() const { return log_; }

 private:
  void take_line(std::string_view line);
  void take_error(std::string_view line, std::uint64_t formats);
  void take_detail(std::string_view line, std::string_view host, std::string_view process);
  void take_address(std::string_view line, std::string_view host);
  void continue_latest(std::string_view line);

  JobLog log_;
  std::string rest_;  // The line that the last piece ended in.
  std::string cleaned_;
  std::size_t file_ = 0;
  std::uint64_t line_number_ = 0;
  std::unordered_map<std::string, unsigned> times_kept_;  // By format and status, and by those with the host.
  std::uint64_t incomplete_until_ = 0;                    // Up to this line, the latest error may go on.
};

}  // namespace ibx::formats
