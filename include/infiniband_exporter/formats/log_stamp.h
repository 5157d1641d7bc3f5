#pragma once

#include <ctime>
#include <optional>
#include <string_view>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/base/time.h"

namespace ibx::formats {

// How far a zone is ahead of UTC. None stands for this process's own zone.
using Zone = std::optional<std::chrono::minutes>;

// A time as a log's line has it.
struct LogStamp {
  // Without a year, it is the latest such time that is not after `not_after`.
  WallTime resolve(Zone readers_zone, WallTime not_after) const;

  std::tm fields{};
  std::chrono::milliseconds fraction{};
  std::optional<std::chrono::minutes> zone{};
  bool has_year = false;
};

// The line's first stamp that has a zone, or else its first.
std::optional<LogStamp> stamp_in(std::string_view line);

// At the start of the text: "Z", "UTC", "+01:00" or "-0800".
std::optional<std::chrono::minutes> zone_at(std::string_view text);

}  // namespace ibx::formats
