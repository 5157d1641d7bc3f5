#pragma once

#include "infiniband_exporter/analysis/first_error.h"
#include "infiniband_exporter/analysis/verdict.h"
#include "infiniband_exporter/state/database.h"

// Holds what a job's log shows against what was seen of the fabric at that time.
namespace ibx::analysis {

struct Crash {
  enum class TimeSource : std::uint8_t { log, at, job, file, now };

  // The times between which an event can have caused it. One is seen up to a few minutes after it happened.
  WallTime earliest() const { return time - (time_source <= TimeSource::at ? 10min : 30min); }
  WallTime latest() const { return time + 6min; }

  LogReading reading{};
  WallTime time{};
  TimeSource time_source = TimeSource::now;
  std::string nodes{};  // Of the job, if it is known.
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

// `past` has the events between the crash's earliest and latest time. Without a fabric, the situation is an empty one.
Explanation explain(const Crash& crash, const Situation& situation, const state::EventList& past);

}  // namespace ibx::analysis
