#pragma once

#include "infiniband_exporter/state/database.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::state {

// The periods in which this process kept reading. Not thread-safe.
class Observations {
 public:
  explicit Observations(const Clock& clock) : clock_(clock) {}

  void note_reading(const World& world);

  const std::vector<ObservationPeriod>& periods() const { return periods_; }
  // The same, but the last reaches until now, unless its readings have stopped.
  std::vector<ObservationPeriod> until_now() const;

 private:
  const Clock& clock_;
  std::vector<ObservationPeriod> periods_;
  Time read_at_ = Time::min();
  Time fabric_read_at_ = Time::min();
  bool is_watching_ = false;
};

}  // namespace ibx::state
