#pragma once

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/model/neighbor.h"

namespace ibx::formats {

// The output of `lldpcli -f json0 show neighbors details`. An interface that hears several switches is left out.
Result<host::Neighbors> parse_lldp_neighbors(std::string_view json);

}  // namespace ibx::formats
