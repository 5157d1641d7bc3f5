#pragma once

#include "infiniband_exporter/analysis/scene.h"

namespace ibx::analysis {

// What should have been read and was not, or not within the window; one text for each cause. Having no fabric, or no
// access to it, is no doubt. Nor is a device whose silence is a finding.
std::vector<std::string> find_doubts(const Scene& scene);

}  // namespace ibx::analysis
