#pragma once

#include <functional>
#include <mutex>

#include "infiniband_exporter/analysis/diagnose.h"
#include "infiniband_exporter/analysis/jobs.h"
#include "infiniband_exporter/model/event.h"
#include "infiniband_exporter/state/memory.h"
#include "infiniband_exporter/state/store.h"

namespace ibx::analysis {

// A world and its diagnosis. Every view formats one of these.
struct Situation {
  std::shared_ptr<const state::World> world = std::make_shared<const state::World>();
  std::shared_ptr<const Report> report = std::make_shared<const Report>();
  std::map<std::string, std::uint64_t, std::less<>> event_counts{};  // By type, since the process started.
  JobsState jobs{};
};

// Every update of the store passes here, to be diagnosed once and to yield its events. Thread-safe.
class Tracker {
 public:
  // Gets each update in order, and must not block.
  using Listener = std::function<void(const state::Memory&, const std::vector<Event>&)>;

  Tracker(const state::Watch& watch, Options options, const Clock& clock, const state::Memory& remembered = {},
          Listener listener = {});

  // `change` hands readings to the store. `told` are events that no reading shows.
  Situation update(const std::function<void(state::Store&)>& change, std::vector<Event> told = {});
  Situation latest() const;

  // Takes the running jobs, or why they are not known. The work on them is done before the lock is taken.
  void take(Result<std::vector<Job>> jobs);

 private:
  void name_jobs(const state::World& world, Report& report);

  const Options options_;
  const Listener listener_;
  mutable std::mutex mutex_;
  state::Store store_;
  state::Memory memory_;
  Situation latest_;
  std::map<Place::Key, std::vector<TouchedJob>> touched_;  // At the places of findings, for the present jobs.
};

}  // namespace ibx::analysis
