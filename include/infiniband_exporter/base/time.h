#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "infiniband_exporter/base/result.h"

namespace ibx {

using Steady = std::chrono::steady_clock;  // For deadlines and waits. What dates a reading is a Clock.
using Time = Steady::time_point;
using Duration = Steady::duration;
using WallTime = std::chrono::sys_time<std::chrono::milliseconds>;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

// Low enough that it can be multiplied a few times and added to a Time without overflow.
inline constexpr Duration kLongestDuration = 24h * 365 * 10;

// A Duration holds 292 years. So a date from a file or a host must lie between these, before anything is taken from it.
inline constexpr WallTime kEarliestDate{};
inline constexpr WallTime kLatestDate = std::chrono::sys_days(std::chrono::year(2200) / 1 / 1);
inline bool is_plausible(WallTime date) { return date >= kEarliestDate && date < kLatestDate; }

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

double unix_seconds();

// Dates readings and events. Tests inject their own, to let an hour pass at once. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual Time now() const { return Steady::now(); }

  // What to add to a Time to get Unix time. It changes when the system's clock is set.
  virtual Duration unix_offset() const;

  // Two processes can compare their Times if this is the same for both. Empty if the kernel does not report it.
  virtual std::string boot_id() const;
  WallTime wall(Time time) const {
    return WallTime(std::chrono::floor<WallTime::duration>(time.time_since_epoch() + unix_offset()));
  }
};

const Clock& system_clock();

// Go's syntax: "500ms", "1m30s", "1.5h" or a bare "0". Negative durations are refused.
Result<Duration> parse_duration(std::string_view text);

// For people, rounded: "5s", "4m30s", "2h5m".
std::string format_duration(Duration duration);
// The same within a sentence, and never less than a second: "5 s", "4m30s".
std::string spell_duration(Duration duration);

}  // namespace ibx
