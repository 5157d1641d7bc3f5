#pragma once

#include "infiniband_exporter/analysis/explain/first_error.h"
#include "infiniband_exporter/analysis/verdict/verdict.h"
#include "infiniband_exporter/state/database.h"

// Holds what a job's log shows against what was seen of the fabric at that time.
namespace ibx::analysis {

struct Crash {
  enum class TimeSource : std::uint8_t { log, at, job, file, now };

  // The log names no two ends, so any link of the job may be the cause.
  bool is_of_whole_job() const {
    return reading.meaning.cause == Cause::unknown && reading.meaning.is_open && reading.peer.empty();
  }

  // The times between which an event can have caused it. One is seen up to a few minutes after it happened.
  WallTime earliest() const;
  WallTime latest() const { return time + slack + 6min; }
  // The times whose events explain() needs.
  std::pair<WallTime, WallTime> period() const;

  LogReading reading{};
  WallTime time{};
  TimeSource time_source = TimeSource::now;
  std::chrono::milliseconds slack{};  // It may have happened so much later.
  formats::Zone zone{};               // The reader's.
  std::string nodes{};                // Of the job, if it is known.
  std::optional<WallTime> job_started_at{};
};
inline constexpr std::array<std::string_view, 5> kTimeSourceNames{"log", "at", "job", "file", "now"};

struct Suspect {
  Place place{};
  std::string serial_number{};
  std::optional<Exposure> exposure{};  // None for a host or an adapter that only the log names.
  std::vector<Finding> findings{};
  std::vector<Event> events{};
};

struct Explanation {
  Cause cause = Cause::unknown;
  Confidence confidence = Confidence::low;
  std::string summary{};
  std::string advice{};
  std::string peer{};
  std::vector<Suspect> suspects{};  // Likeliest first.
  bool has_proof = false;           // The likeliest suspect shows the cause.
  // For a host that is an end of the connection, and sees no fabric: a sentence on what it saw of its own ports.
  std::string own_view{};
  Verdict verdict{};  // Of both ends as they are now, with a doubt if nobody watched them then.
};

// `past` has the events of the crash's period. Without a fabric, the snapshot is an empty one.
Explanation explain(const Crash& crash, const Snapshot& snapshot, const state::EventList& past);

}  // namespace ibx::analysis
