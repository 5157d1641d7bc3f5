#pragma once

#include "infiniband_exporter/formats/job_log.h"

// What a job's log shows by itself.
namespace ibx::analysis {

enum class Cause : std::uint8_t {
  link,
  adapter,
  no_answer,
  peer_process,
  unreachable,
  local_memory,
  local_limit,
  software,
  unknown
};
std::string_view to_string(Cause cause);

enum class Confidence : std::uint8_t { low, medium, high };
std::string_view to_string(Confidence confidence);

// What an error means, if it is the first.
struct Meaning {
  Cause cause = Cause::unknown;
  Confidence confidence = Confidence::low;
  std::string_view summary{};  // With {host}, {adapter} and {peer} to fill in.
  std::string_view advice{};
  unsigned rank = 0;  // One of a higher rank can cause one of a lower. 0: it is no error.
};

struct LogReading {
  const formats::LogError* first = nullptr;  // Null if the log has no error that is known here.
  Meaning meaning{};
  std::string peer{};  // By its name, if the log or `host_at` tells that.
  std::size_t hosts_naming_peer = 0;
  std::optional<WallTime> time{};
  // The fabric may know better: the log shows only that the peer fell silent, or that a link went down.
  bool is_open = false;
};

// `host_at` has the hosts' names by their addresses.
LogReading read_log(const formats::JobLog& log, const std::map<std::string, std::string>& host_at);

}  // namespace ibx::analysis
