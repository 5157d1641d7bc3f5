#pragma once

#include "infiniband_exporter/api/values.h"

namespace ibx::api {

// Each takes the JSON of its route.
std::string cables_csv(const Json& list);
std::string work_list_csv(const Json& list);
std::string links_csv(const Json& list);
std::string events_csv(const Json& list);

// Of an entry of `ends`.
std::optional<double> weakest_light_at(const Json& end);

}  // namespace ibx::api
