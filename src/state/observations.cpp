#include "infiniband_exporter/state/observations.h"

namespace ibx::state {

void Observations::note_reading(const World& world) {
  constexpr std::size_t kMostPeriods = 100;
  const bool is_of_fabric =
      world.watch.parts.fabric && world.fabric_is_current() && !world.sweep_error && world.swept_at;
  const std::optional<Time> read_at = is_of_fabric ? world.swept_at : world.host->read_at;
  if (!periods_.empty() && periods_.back().is_of_fabric != is_of_fabric) {
    is_watching_ = false;
    if (is_of_fabric) read_at_ = fabric_read_at_;  // The sweep may have begun before this host was read.
  }
  if (!read_at) is_watching_ = false;
  if (!read_at || *read_at <= read_at_) return;

  // A jump of the date ends a period too, so that none claims hours that never were.
  const WallTime date = clock_.wall(*read_at);
  if (!is_watching_ || date < periods_.back().to || date - periods_.back().to > ObservationPeriod::kLongestPause)
    periods_.push_back({date, date, is_of_fabric});
  if (periods_.size() > kMostPeriods) periods_.erase(periods_.begin());
  periods_.back().to = date;
  is_watching_ = true;
  read_at_ = *read_at;
  if (is_of_fabric) fabric_read_at_ = read_at_;
}

std::vector<ObservationPeriod> Observations::until_now() const {
  std::vector<ObservationPeriod> periods = periods_;
  if (is_watching_ && clock_.now() - read_at_ <= ObservationPeriod::kLongestPause)
    periods.back().to = clock_.wall(clock_.now());
  return periods;
}

}  // namespace ibx::state
