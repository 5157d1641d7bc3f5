#pragma once

#include "infiniband_exporter/app/observer.h"
#include "infiniband_exporter/web/http.h"

namespace ibx::app {

inline constexpr Duration kStaleAfter = 15s;  // However many tabs are open, they cost one sweep in this time at most.

struct QueryContext {
  const web::Request& request;
  const Config& config;
  Observer& observer;
  const Clock& clock;
  bool is_main_observer;
  std::function<analysis::Situation(Duration max_age)> observe;
};

// A route of /api/v1/. An error that is `unavailable` is the exporter's trouble, and any other the request's.
struct Query {
  std::string_view name;
  Result<std::string> (*answer)(const QueryContext&);
  std::string (*as_csv)(const api::Json&) = nullptr;  // For format=csv.
  std::string_view method = "GET";
  bool changes_something = false;  // It then takes the admin API.
};
std::span<const Query> all_queries();

}  // namespace ibx::app
