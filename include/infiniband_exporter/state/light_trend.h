#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "infiniband_exporter/base/time.h"
#include "infiniband_exporter/model/physical.h"

namespace ibx::state {

// How the light that one port receives has moved over the last weeks. It keeps the mean of each 24 hours, in which the
// daily swing of temperature cancels out.
struct LightTrend {
  static constexpr std::int16_t kUnread = INT16_MIN;
  static constexpr std::size_t kFewestDays = 4;
  static constexpr std::size_t kMostDays = 42;

  void record(const Monitor& light, Time now);
  // Whether the lack of a forecast means that the light is steady.
  bool can_tell() const { return was_cleaned || days.size() >= kFewestDays; }
  // None unless the light is falling.
  std::optional<double> days_to_limit(Time now) const;

  std::vector<std::int16_t> days{};  // In hundredths of a dBm, oldest first.
  Time today_began{};
  float todays_sum = 0;
  std::uint32_t todays_readings = 0;
  float todays_peak = 0;
  std::optional<float> yesterdays_peak{};
  float db_lost_a_day = 0;  // These two are of the forecast, as made when today began.
  float days_left = 0;
  bool was_cleaned = false;  // The series began anew when the light rose.
};

}  // namespace ibx::state
