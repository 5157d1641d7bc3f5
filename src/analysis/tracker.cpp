#include "infiniband_exporter/analysis/tracker.h"

#include "infiniband_exporter/analysis/timeline.h"

namespace ibx::analysis {

Tracker::Tracker(const state::Watch& watch, Options options, const Clock& clock, const state::Memory& remembered,
                 Listener listener)
    : options_(std::move(options)),
      listener_(std::move(listener)),
      store_(watch, clock, *remembered.world),
      memory_(remembered) {
  latest_.world = store_.publish();
  latest_.report = std::make_shared<const Report>(diagnose(*latest_.world, options_, *memory_.findings));
}

Situation Tracker::update(const std::function<void(state::Store&)>& change, std::vector<Event> told) {
  const std::scoped_lock lock(mutex_);
  change(store_);
  const auto world = store_.publish();
  const auto report = std::make_shared<const Report>(diagnose(*world, options_, *memory_.findings));

  state::History history = *memory_.history;
  std::vector<Event> events = std::move(told);
  std::ranges::move(events_between(*memory_.world, *world, history), std::back_inserter(events));
  std::ranges::move(events_between(*memory_.findings, *report, world->wall_time), std::back_inserter(events));
  for (const Event& event : events) ++latest_.event_counts[event.type];

  auto standing = std::make_shared<std::vector<Finding>>(report->findings);
  standing->insert(standing->end(), report->dormant.begin(), report->dormant.end());
  memory_.world = latest_.world = world;
  memory_.findings = std::move(standing);
  if (history != *memory_.history) memory_.history = std::make_shared<const state::History>(std::move(history));
  latest_.report = report;
  if (listener_) listener_(memory_, events);
  return latest_;
}

Situation Tracker::latest() const {
  const std::scoped_lock lock(mutex_);
  return latest_;
}

}  // namespace ibx::analysis
