#pragma once

#include <functional>

#include "infiniband_exporter/api/values.h"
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
  std::string type{};  // Several are joined by commas.
};

// A running daemon, or a state directory.
struct Past {
  std::vector<formats::KnownDevice> present_devices() const;

  std::vector<std::shared_ptr<const state::World>> worlds;
  std::function<Result<state::EventList>(const state::EventQuery&)> events;
  std::function<Result<std::vector<Place>>()>
      past_devices;  // Slow: asked only for a place that is not among the present.
  std::function<Result<>(const std::function<void(state::Database&)>&)> read;
};

Json event_json(const Event& event);
// `watched_since`, and the `gaps` between these two times in which nobody was watching.
void add_vigils(Json& json, std::vector<state::Vigil> vigils, WallTime since, WallTime until);

// The times of a filter. Fails for one that cannot be understood.
Result<state::EventQuery> query_for(const EventFilter& filter, WallTime now);

// Fails with `unavailable` if the source does, and otherwise for a filter that cannot be understood.
Result<std::string> events_json(const EventFilter& filter, const Past& source, WallTime now);

}  // namespace ibx::api
