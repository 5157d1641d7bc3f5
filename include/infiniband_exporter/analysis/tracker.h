#pragma once

#include <functional>
#include <mutex>

#include "infiniband_exporter/analysis/verdict/snapshot.h"
#include "infiniband_exporter/model/event.h"
#include "infiniband_exporter/state/archive.h"
#include "infiniband_exporter/state/link_values.h"
#include "infiniband_exporter/state/memory.h"
#include "infiniband_exporter/state/store.h"

namespace ibx::analysis {

// Every update of the store passes here, to be diagnosed once and to yield its events. Thread-safe.
class Tracker {
 public:
  using Change = std::function<void(state::Store&)>;
  // Gets each update in order, and must not block.
  using Listener = std::function<void(const state::Memory&, const std::vector<Event>&, std::vector<state::LinkNote>)>;

  Tracker(const state::Watch& watch, Options options, const Clock& clock, Listener listener = {});

  // `change` hands readings to the store. `reported` are events that no reading shows.
  Snapshot update(const Change& change, std::vector<Event> reported = {}, std::vector<state::LinkNote> notes = {});
  // Never waits for an update that is under way.
  Snapshot latest() const;

  // Takes what the archive has read, which can come at any time, and what it could not read.
  void recall(const state::Archive::News& news);
  // What was recalled is of another fabric than the one that the first discovery has found.
  void forget_fabric();

  // Takes the running jobs, or why they are not known. The work on them is done before the lock is taken.
  void take(Result<std::vector<Job>> jobs);

 private:
  void merge(const state::LoadedMemory& loaded);
  std::vector<std::string> apply_forgets();
  void name_jobs(Report& report);
  void publish();

  const Options options_;
  const Listener listener_;
  std::mutex mutex_;
  state::Store store_;
  state::Memory memory_;
  Snapshot latest_;
  state::OperatorActions actions_;
  std::map<Place::Key, std::vector<TouchedJob>> touched_;  // At the places of findings, for the present jobs.
  // Events from while the memory was unread. Comparing with the memory would report them a second time.
  std::set<std::pair<std::string, Place::Key>> reported_without_memory_;
  std::set<Finding::Key> ended_without_memory_;
  bool has_just_recalled_ = false;
  mutable std::mutex published_mutex_;
  Snapshot published_;
};

}  // namespace ibx::analysis
