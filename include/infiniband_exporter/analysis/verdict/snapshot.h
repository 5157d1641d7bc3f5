#pragma once

#include "infiniband_exporter/analysis/checks/diagnose.h"
#include "infiniband_exporter/analysis/verdict/jobs.h"

namespace ibx::analysis {

// A world and its diagnosis, as one update left them.
struct Snapshot {
  std::shared_ptr<const state::World> world = std::make_shared<const state::World>();
  std::shared_ptr<const Report> report = std::make_shared<const Report>();
  std::map<std::string, std::uint64_t, std::less<>> event_counts{};  // By type, since the process started.
  JobsState jobs{};
};

}  // namespace ibx::analysis
