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
  const auto report = std::make_shared<Report>(diagnose(*world, options_, *memory_.findings));
  name_jobs(*world, *report);

  state::History history = *memory_.history;
  std::vector<Event> events = std::move(told);
  std::ranges::move(events_between(*memory_.world, *world, history), std::back_inserter(events));
  std::ranges::move(events_between(*memory_.findings, *report, world->wall_time), std::back_inserter(events));
  for (Event& event : events) {
    ++latest_.event_counts[event.type];
    if (latest_.jobs.map && event.type != event_type::kExporterStarted)
      event.jobs = latest_.jobs.map->ids_at(event.place);
  }

  auto standing = std::make_shared<std::vector<Finding>>(report->standing());
  standing->insert(standing->end(), report->dormant.begin(), report->dormant.end());
  memory_.world = latest_.world = world;
  memory_.findings = std::move(standing);
  if (history != *memory_.history) memory_.history = std::make_shared<const state::History>(std::move(history));
  latest_.report = report;
  if (listener_) listener_(memory_, events);
  return latest_;
}

void Tracker::name_jobs(const state::World& world, Report& report) {
  const JobsState& jobs = latest_.jobs;
  if (const std::string doubt = jobs.doubt(world); !doubt.empty()) report.doubts.push_back(doubt);
  if (!jobs.map) return;
  auto earlier = std::exchange(touched_, {});
  for (Finding& finding : report.findings) {
    if (finding.check.starts_with("sm_")) continue;  // Their place is that of the manager.
    const Place::Key key = finding.place.key();
    touched_.insert(earlier.extract(key));
    if (!touched_.contains(key)) touched_[key] = jobs.map->jobs_at(finding.place);
    finding.jobs = touched_[key];
  }
}

void Tracker::take(Result<std::vector<Job>> jobs) {
  const Situation situation = latest();
  const auto map = std::make_shared<const JobMap>(jobs ? std::move(*jobs) : std::vector<Job>(), *situation.world,
                                                  situation.jobs.map.get());
  std::map<Place::Key, std::vector<TouchedJob>> touched;
  for (const Finding& finding : situation.report->findings) touched[finding.place.key()] = map->jobs_at(finding.place);
  update([&](state::Store& /*store*/) {
    latest_.jobs = {map, jobs ? std::nullopt : std::optional(jobs.error())};
    touched_ = std::move(touched);
  });
}

Situation Tracker::latest() const {
  const std::scoped_lock lock(mutex_);
  return latest_;
}

}  // namespace ibx::analysis
