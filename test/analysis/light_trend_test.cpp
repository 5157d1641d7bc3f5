// Optics over months: read every hour, with noise, a daily swing, and in microwatts or in whole dBm.
#include "infiniband_exporter/state/light_trend.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <numbers>
#include <random>

namespace ibx::state {
namespace {

constexpr double kLimitDbm = -10;

class Optic {
 public:
  Optic(unsigned seed, bool is_coarse) : chance_(seed), is_coarse_(is_coarse) {}

  // The first day, from `from` on, at which the forecast is within the 14 days of cable_fading. None if there is none.
  std::optional<double> first_warning(int from, int to, const std::function<double(double)>& dbm_on_day) {
    for (int hour = from * 24; hour < to * 24; ++hour) {
      const double day = hour / 24.0;
      const double dbm =
          dbm_on_day(day) + swing_ * std::sin(2 * std::numbers::pi * day + phase_) + noise_ * normal_(chance_);
      const Time now = Time() + hour * 1h;
      trend.record(monitor_of(dbm), now);
      if (trend.days_to_limit(now).value_or(99) <= 14) return day;
    }
    return std::nullopt;
  }

  double between(double low, double high) { return std::uniform_real_distribution(low, high)(chance_); }

  LightTrend trend;

 private:
  Monitor monitor_of(double dbm) const {
    const auto word = [&](double value) {
      return static_cast<std::uint16_t>(std::lround(is_coarse_ ? value : 1000 * std::pow(10, value / 10)));
    };
    return {is_coarse_ ? Monitor::Unit::dbm : Monitor::Unit::microwatts,
            1,
            2,
            false,
            {word(4), word(dbm)},
            word(kLimitDbm),
            word(5)};
  }

  std::mt19937 chance_;
  std::normal_distribution<double> normal_;
  const bool is_coarse_;
  const double swing_ = between(0, 0.6);
  const double noise_ = between(0, 0.3);
  const double phase_ = between(0, 6);
};

TEST(LightTrend, AnOpticThatFadesIsReportedAWeekBeforeItsLimitAndNotMonthsBefore) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    Optic optic(seed, seed % 2 == 0);
    const double db_a_day = std::array{0.5, 1.0, 2.0, 3.5, 5.0}[seed / 2 % 5] / 7;
    const double start = optic.between(-1.5, 0);
    const double onset = optic.between(0, 20);
    const double limit_day = onset + (start - kLimitDbm) / db_a_day;
    const auto warned =
        optic.first_warning(0, 200, [&](double day) { return start - db_a_day * std::max(0.0, day - onset); });
    EXPECT_GE(limit_day - warned.value_or(limit_day), 7) << "seed " << seed;
    EXPECT_LE(limit_day - warned.value_or(limit_day), 35) << "seed " << seed;
  }
}

TEST(LightTrend, OfAThousandSteadyOpticsNoneIsReported) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    Optic optic(seed, seed % 2 == 0);
    const double level = kLimitDbm + optic.between(0.5, 5);
    EXPECT_EQ(optic.first_warning(0, 60, [&](double /*day*/) { return level; }), std::nullopt) << "seed " << seed;
  }
}

TEST(LightTrend, OneStepDownIsNoTrend) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Optic optic(seed, seed % 2 == 0);
    const double step_day = optic.between(2, 30);
    EXPECT_EQ(optic.first_warning(0, 80, [&](double day) { return day < step_day ? -5 : -8; }), std::nullopt)
        << "seed " << seed;
  }
}

TEST(LightTrend, CleaningEndsTheForecastAndANewFadeIsSeenAgain) {
  Optic optic(1, /*is_coarse=*/true);
  const auto warned = optic.first_warning(0, 40, [](double day) { return -1 - day / 3; });
  ASSERT_TRUE(warned);
  const int cleaned = static_cast<int>(*warned) + 1;
  EXPECT_EQ(optic.first_warning(cleaned, cleaned + 10, [](double /*day*/) { return -1; }), std::nullopt);
  EXPECT_TRUE(optic.trend.can_tell());
  EXPECT_LT(optic.first_warning(cleaned + 10, cleaned + 60, [&](double day) { return -1 - (day - cleaned - 10) / 3; })
                .value_or(99),
            cleaned + 30);
}

}  // namespace
}  // namespace ibx::state
