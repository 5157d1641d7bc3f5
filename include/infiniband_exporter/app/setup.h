#pragma once

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/app/observer.h"

// From flags to the things that they name.
namespace ibx::app {

Result<Files> load_files(const Config& config);
Result<std::uint64_t> load_m_key(const Config& config);
fabric::Backend make_backend(const Config& config);

}  // namespace ibx::app
