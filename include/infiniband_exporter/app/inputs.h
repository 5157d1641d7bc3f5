#pragma once

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/formats/name_map.h"
#include "infiniband_exporter/sources/tools/backend.h"

// From flags to the things that they name.
namespace ibx::app {

// The files that SIGHUP reads again.
struct Files {
  formats::NameMap names{};
  std::shared_ptr<const Topology> expected{};
};

Result<Files> load_files(const Config& config);
Result<std::uint64_t> load_m_key(const Config& config);
sources::Backend make_backend(const Config& config);

}  // namespace ibx::app
