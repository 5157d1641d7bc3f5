#pragma once

#include <string>
#include <string_view>

#include "infiniband_exporter/model/finding.h"

namespace ibx::analysis {

// What to do about a finding: the paragraph "Do" of its section in docs/findings.md, which is compiled in.
std::string advice_for(std::string_view check);
// The same, followed by the finding's own command.
std::string advice_for(const Finding& finding);

}  // namespace ibx::analysis
