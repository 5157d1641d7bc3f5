#pragma once

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/sources/tools/backend.h"
#include "infiniband_exporter/state/store.h"

// From flags to the things that they name.
namespace ibx::app {

using state::Files;

Result<Files> load_files(const Config& config);
Result<std::uint64_t> load_m_key(const Config& config);
sources::Backend make_backend(const Config& config);

}  // namespace ibx::app
