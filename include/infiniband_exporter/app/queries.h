#pragma once

#include "infiniband_exporter/answers/json.h"
#include "infiniband_exporter/app/observer.h"
#include "infiniband_exporter/web/http.h"

namespace ibx::app {

inline constexpr Duration kStaleAfter = 15s;   // However many tabs are open, they cost one sweep in this time at most.
inline constexpr Duration kOldestLoad = 2min;  // For an answer that is wanted at once, and not after a sweep.

struct QueryContext {
  std::string parameter(std::string_view name) const { return request.parameter(name); }
  Parameters parameters() const;
  WallTime date() const { return clock.wall(clock.now()); }
  analysis::RecordSource past() const { return observer.past(/*own_fabric_only=*/!is_main_observer); }
  // The places in a parameter, and the nodes of the job that the request names.
  Result<std::string> with_nodes_of_job(std::string_view name) const;

  const web::Request& request;
  const Config& config;
  Observer& observer;
  const Clock& clock;
  bool is_main_observer;
  std::function<analysis::Snapshot(Duration max_age)> observe;
};

// A route of /api/v1/. An error that is `unavailable` is the exporter's trouble, and any other the request's.
struct Query {
  bool changes_something() const { return !fields.empty(); }

  std::string_view name;
  Result<std::string> (*answer)(const QueryContext&) = nullptr;
  std::string (*as_csv)(const answers::Json&) = nullptr;  // For format=csv.
  std::string_view method = "GET";
  // Set if it changes something, which takes the admin API: the fields that it knows. One that is mistyped could widen
  // the change, and is refused.
  std::string_view fields{};
  std::function<bool(const metrics::Sink&)> (*stream)(const QueryContext&) = nullptr;  // In place of `answer`.
};

// Makes a Query's `answer` of a function that returns the Result of a typed one.
template <auto kAnswer>
Result<std::string> as_json(const QueryContext& context) {
  return kAnswer(context).map([](auto&& answer) { return answers::to_text(std::forward<decltype(answer)>(answer)); });
}

Result<> require_fabric(const state::World& world);

}  // namespace ibx::app
