#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "infiniband_exporter/formats/log_stamp.h"

namespace ibx::formats {

// What a line of a job's log reports, without a judgement of its cause.
enum class LogKind : std::uint8_t {
  // What RDMA and TCP report.
  completion,   // A transfer failed, with a status unless the line is cut.
  async_event,  // The printing host's own adapter has reported something.
  failed_call,
  silent_peer,    // The peer did not answer; no status is given.
  never_reached,  // The library knows that the peer has never answered.
  closed_socket,
  follow_up,  // A library only repeats that something has failed.
  hang,
  // How processes end.
  own_fault,  // The host or its GPU ran out of something, or broke.
  exception,
  crashed,  // As a process may also do after an error of the network.
  killed,
  teardown,    // A launcher ends the other processes.
  time_limit,  // Or somebody cancelled the job.
  preempted,
  node_failure,
  // No errors.
  no_adapter,
  uses_tcp,
  uses_rdma,
  uses_gpu_memory,
  failed_over,
  gave_up,  // The failover has failed.
  set_up,   // The first transfer comes next.
  progress,
  // These make no entry.
  adapters,  // It ties a host to its TCP address.
  detail,    // It belongs to an earlier line.
  advice,
  unplaced,  // It speaks of an error that no format covers.
};

constexpr bool is_of_network(LogKind kind) { return kind <= LogKind::hang; }

enum class LogEvent : std::uint8_t { harmless, port_error, device_fatal, refused_request, queue_error };
enum class LogStep : std::uint8_t {
  other,
  connect,
  tcp_connect,
  register_memory,
  register_gpu_memory,
  create,
  open_device
};

// Every text here is untrusted.
struct LogEntry {
  LogKind kind = LogKind::unplaced;
  std::optional<unsigned> status{};  // Of a completion, as in enum ibv_wc_status.
  LogEvent event = LogEvent::harmless;
  LogStep step = LogStep::other;  // Of a failed call, as is its errno. That is 0 if the line has none.
  int error_number = 0;
  std::uint64_t timeout_ms = 0;              // Of a hang.
  std::optional<std::uint64_t> completed{};  // Transfers before this one, where the program counts them.
  bool is_quiet = false;                     // It was logged as information, or will be tried again.

  std::string library{};
  std::string line{};  // Without colours and runs of spaces. Empty for progress.
  std::size_t file = 0;
  std::uint64_t line_number = 0;
  std::optional<WallTime> time{};
  bool has_zone = false;

  std::string host{};
  std::string process{};
  std::string rank{};
  std::string device{};
  std::string local_gid{};
  std::string peer{};  // A host's name, or its TCP address.
  std::string remote_gid{};
  std::optional<unsigned> peer_lid{};

  std::optional<LogStamp> stamp{};  // `time` is made from it at the file's end, when the year is known.
};

struct JobLog {
  std::vector<LogEntry> entries{};  // In the log's order. Of a host's similar errors, only the first few.
  std::map<std::string, std::string> host_at_address{};
  std::vector<std::string> unplaced_lines{};  // The last few.
};

}  // namespace ibx::formats
