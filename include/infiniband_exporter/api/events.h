#pragma once

#include <functional>

#include "infiniband_exporter/formats/places.h"
#include "infiniband_exporter/state/database.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::api {

// As the user typed them; empty for no limit.
struct EventFilter {
  std::string since{};
  std::string until{};
  std::string match{};
  std::string job{};
};

// A running daemon, or a state directory.
struct EventSource {
  std::function<Result<state::EventList>(const state::EventQuery&)> events;
  std::function<Result<std::vector<formats::KnownDevice>>()> present_devices;
  std::function<Result<std::vector<Place>>()>
      past_devices;  // Slow: asked only for a place that is not among the present.
};

// The times of a filter. Fails for one that cannot be understood.
Result<state::EventQuery> query_for(const EventFilter& filter, WallTime now);

// Fails with `unavailable` if the source does, and otherwise for a filter that cannot be understood.
Result<std::string> events_json(const EventFilter& filter, const EventSource& source, WallTime now);

}  // namespace ibx::api
