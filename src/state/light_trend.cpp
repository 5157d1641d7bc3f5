#include "infiniband_exporter/state/light_trend.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace ibx::state {
namespace {

constexpr Duration kDay = 24h;
// A rise of this much is a cleaned or reseated connector. It is more than one step of a module that reports whole dBm.
constexpr double kCleaningDb = 1.5;

struct DailyLight {
  double day;  // Counted from the beginning of today, so below 0.
  double dbm;
};
using LightSeries = std::span<const DailyLight>;

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

double median_light(LightSeries series) {
  std::vector<double> values;
  for (const DailyLight& point : series) values.push_back(point.dbm);
  return median_of(std::move(values));
}

// A few days show a trend only if the light falls steeply, and on each of them.
bool drops_every_day(LightSeries series) {
  constexpr double kLeastDb = 1.2;
  const double drop = series.front().dbm - series.back().dbm;
  const double least_step = drop / static_cast<double>(series.size() - 1) / 4;
  const auto stalls = [&](const DailyLight& a, const DailyLight& b) { return a.dbm - b.dbm < least_step; };
  return drop >= kLeastDb && std::ranges::adjacent_find(series, stalls) == series.end();
}

// Over more days each third must be darker than the one before, by more than noise explains, and not all in one step.
bool drops_by_thirds(LightSeries series, bool is_coarse) {
  const std::size_t third = series.size() / 3;
  const double first = median_light(series.first(third));
  const double middle = median_light(series.subspan(third, series.size() - 2 * third));
  const double last = median_light(series.last(third));
  std::vector<double> bends;
  double largest_step = 0;
  for (std::size_t index = 2; index < series.size(); ++index) {
    bends.push_back(std::abs(series[index].dbm - 2 * series[index - 1].dbm + series[index - 2].dbm));
    largest_step = std::max(largest_step, series[index - 2].dbm - series[index].dbm);
  }
  const double drop = first - last;
  const double least_drop = std::max(is_coarse ? 1.5 : 0.7, 4 * median_of(std::move(bends)));
  return drop >= least_drop && std::min(first - middle, middle - last) >= drop / 5 && largest_step <= 0.8 * drop;
}

// By least squares: the light as today began, and its change a day.
std::pair<double, double> fit_line(LightSeries series) {
  DailyLight mean{0, 0};
  const auto count = static_cast<double>(series.size());
  for (const DailyLight& point : series) mean = {mean.day + point.day / count, mean.dbm + point.dbm / count};
  double covariance = 0;
  double variance = 0;
  for (const DailyLight& point : series) {
    covariance += (point.day - mean.day) * (point.dbm - mean.dbm);
    variance += (point.day - mean.day) * (point.day - mean.day);
  }
  return {mean.dbm - covariance / variance * mean.day, covariance / variance};
}

// A fade that began lately shows in the last days, and a slow one only over weeks. The soonest forecast counts.
void forecast(LightTrend& trend, const Monitor& light) {
  std::vector<DailyLight> all;
  for (std::size_t index = 0; index < trend.days.size(); ++index) {
    if (trend.days[index] != LightTrend::kUnread)
      all.push_back(
          {static_cast<double>(index) + 0.5 - static_cast<double>(trend.days.size()), trend.days[index] / 100.0});
  }
  trend.db_lost_a_day = 0;
  if (!light.has_limits() || all.empty() || std::ranges::max(all, {}, &DailyLight::dbm).dbm - all.back().dbm < 0.5)
    return;
  for (const std::size_t count : {4, 6, 9, 15, 21, 30, 36, 42}) {
    if (count > all.size()) break;
    const LightSeries series = LightSeries(all).last(count);
    if (count < 9 ? !drops_every_day(series) : !drops_by_thirds(series, light.unit == Monitor::Unit::dbm)) continue;
    const auto [dbm, slope] = fit_line(series);
    const double days_left = (to_dbm(light.low()) - dbm) / slope;
    if (slope >= 0 || (trend.db_lost_a_day > 0 && days_left >= trend.days_left)) continue;
    trend.db_lost_a_day = static_cast<float>(-slope);
    trend.days_left = static_cast<float>(days_left);
  }
}

void end_day(LightTrend& trend, const Monitor& light, Time now) {
  const auto passed = (now - trend.today_began) / kDay;
  trend.days.reserve(LightTrend::kMostDays + 1);
  trend.days.push_back(
      static_cast<std::int16_t>(std::lround(100 * trend.todays_sum / static_cast<float>(trend.todays_readings))));
  trend.days.insert(trend.days.end(), std::min<std::size_t>(passed - 1, LightTrend::kMostDays), LightTrend::kUnread);
  if (trend.days.size() > LightTrend::kMostDays)
    trend.days.erase(trend.days.begin(), trend.days.end() - LightTrend::kMostDays);
  trend.today_began += passed * kDay;
  trend.yesterdays_peak = trend.todays_peak;
  trend.todays_sum = 0;
  trend.todays_readings = 0;
  forecast(trend, light);
}

}  // namespace

void LightTrend::record(const Monitor& light, Time now) {
  const auto dbm = weakest_dbm(light);
  if (!dbm) return;
  if (todays_readings == 0) today_began = now;
  if (now - today_began >= kDay) end_day(*this, light, now);
  if (yesterdays_peak && *dbm >= *yesterdays_peak + kCleaningDb) *this = {.today_began = now, .was_cleaned = true};
  todays_peak = todays_readings == 0 ? static_cast<float>(*dbm) : std::max(todays_peak, static_cast<float>(*dbm));
  todays_sum += static_cast<float>(*dbm);
  ++todays_readings;
}

std::optional<double> LightTrend::days_to_limit(Time now) const {
  if (db_lost_a_day <= 0) return std::nullopt;
  return std::max(0.0, days_left - to_seconds(now - today_began) / to_seconds(kDay));
}

}  // namespace ibx::state
