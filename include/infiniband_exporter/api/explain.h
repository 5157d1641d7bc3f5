#pragma once

#include "infiniband_exporter/analysis/explanation.h"

namespace ibx::api {

std::string explanation_json(const analysis::Crash& crash, const analysis::Explanation& explanation);

}  // namespace ibx::api
