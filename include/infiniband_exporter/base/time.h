#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "infiniband_exporter/base/result.h"

namespace ibx {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

// Low enough that it can be multiplied a few times and added to a Time without overflow.
inline constexpr Duration kLongestDuration = 24h * 365 * 10;

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

double unix_seconds();

// Go's syntax: "500ms", "1m30s", "1.5h" or a bare "0". Negative durations are refused.
Result<Duration> parse_duration(std::string_view text);

// For people, rounded: "5s", "4m30s", "2h5m".
std::string format_duration(Duration duration);

}  // namespace ibx
