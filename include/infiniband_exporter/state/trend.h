#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "infiniband_exporter/base/time.h"

namespace ibx::state {

// How much some counters rose, in the time up to their latest reading.
struct Rise {
  std::uint64_t amount = 0;
  Duration over{};

  double per_second() const { return over > Duration::zero() ? static_cast<double>(amount) / to_seconds(over) : 0; }

  // A threshold is a count in one window, so it grows for a longer time and stays as it is for a shorter one.
  double per_window(Duration window) const;
};

// The latest values of up to 64 counters that are read together, and each time that one of them moved within the last
// window. Counters that stand still, as nearly all do, cost nothing beyond their value.
struct Trend {
  using Slots = std::uint64_t;  // One bit for each counter, by its position in `values`.

  struct Step {
    std::uint8_t slot = 0;
    Time from{};
    Time to{};
    std::uint64_t amount = 0;  // 0: the counter decreased, as when it is reset.
  };

  static constexpr Slots slot(std::size_t position) { return Slots{1} << position; }

  // Returns the counters that moved. Of those in `resets_only`, rises leave no step.
  Slots record(std::span<const std::optional<std::uint64_t>> reading, Time now, Duration window, Slots resets_only = 0);

  // Forgets how these counters have moved so far.
  void restart(Slots slots);

  std::optional<std::uint64_t> value(std::size_t position) const;

  // The stretch of time that weighs most against a threshold, so that a long quiet time does not dilute a burst. None
  // if none of the counters has been read twice.
  std::optional<Rise> steepest(Slots slots, Duration window) const;

  // Over the whole window, or as much of it as was watched.
  std::optional<Rise> average(Slots slots, Duration window) const;

  std::uint64_t amount_within(Slots slots, Duration span) const;
  unsigned resets(Slots slots) const;
  // These counters have been compared for the last window without a break, so a low rise means that little happened.
  bool is_unbroken(Slots slots, Duration window) const;

  std::vector<std::uint64_t> values{};
  Slots present = 0;
  Slots compared = 0;  // Present in the last two readings.
  Time since{};
  Time read_at{};
  std::vector<Step> steps{};
  bool was_restarted = false;  // At `since`. Otherwise that is the first reading.
};

// A Trend of counters whose names differ from driver to driver.
struct NamedTrend {
  using Reading = std::vector<std::pair<std::string, std::uint64_t>>;

  // Returns whether any counter moved.
  bool record(const Reading& reading, Time now, Duration window);

  // 0 for a name that was never read.
  Trend::Slots slot_of(std::string_view name) const;

  std::vector<std::string> names{};
  Trend trend{};
};

}  // namespace ibx::state
