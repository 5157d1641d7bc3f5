#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "infiniband_exporter/base/time.h"

// Dates and times of day, as people and programs write them.
namespace ibx {

std::string format_rfc3339(WallTime time);  // "2026-12-24T02:00:12.345Z"
std::string format_local(WallTime time);    // "2026-12-24 03:00:12"

// A duration, or whole days as in "3d".
std::optional<Duration> parse_age(std::string_view text);

// Takes RFC 3339; "2026-12-24 03:00" or "2026-12-24" in local time; "2h" or "3d" before `now`; and "03:00", which is
// the latest such time that has passed, or else the first that comes after `not_before`.
Result<WallTime> parse_moment(std::string_view text, WallTime now, WallTime not_before = WallTime::min());

// A date, with a time of day or without, in any spelling that leaves no doubt: also "31.12.2026 18:00", "Dec 31, 2026
// 6:00 PM" and "12/31/2026".
Result<WallTime> parse_date(std::string_view text);

}  // namespace ibx
