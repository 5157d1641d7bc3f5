#pragma once

#include "infiniband_exporter/api/values.h"

namespace ibx::api {

// Each takes the JSON of its route.
std::string cables_csv(const Json& list);
std::string work_list_csv(const Json& list);

}  // namespace ibx::api
