#pragma once

#include <functional>

#include "infiniband_exporter/answers/verdict.h"
#include "infiniband_exporter/state/database.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::analysis {

// Where events and the links' records are read from: a running daemon, or a state directory.
struct RecordSource {
  std::vector<formats::KnownDevice> present_devices() const;

  std::vector<std::shared_ptr<const state::World>> worlds;
  std::function<Result<state::EventList>(const state::EventQuery&)> events;
  std::function<Result<std::vector<Place>>()>
      past_devices;  // Slow: asked only for a place that is not among the present.
  std::function<Result<>(const std::function<void(state::Database&)>&)> read;
  std::function<Result<>(const std::string& id)> confirm_job{};  // Asked only for a job that no event names.
};

// The events at the places of `match`, or everywhere if that is empty. Fails with `unavailable` if the source does, and
// otherwise for a place or a job that is not known.
Result<state::EventList> find_events(const std::string& match, const state::EventQuery& query,
                                     const RecordSource& source);

// With the gaps between these two times in which nobody was watching.
answers::Watched find_gaps(const state::EventList& list, const RecordSource& past, WallTime since, WallTime until);

}  // namespace ibx::analysis
