#pragma once

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/fabric/name_map.h"

// From flags to the things that they name.
namespace ibx::app {

Result<fabric::NameMap> load_name_map(const Config& config);
Result<std::uint64_t> load_m_key(const Config& config);
fabric::Backend make_backend(const Config& config);

}  // namespace ibx::app
