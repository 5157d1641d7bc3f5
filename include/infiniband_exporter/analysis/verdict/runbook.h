#pragma once

#include <string>
#include <vector>

#include "infiniband_exporter/model/finding.h"

namespace ibx::analysis {

struct Advice {
  std::string text{};                   // Markdown, with its commands between backticks.
  std::vector<std::string> commands{};  // Those of them that are about this finding's place.
};

// What to do about a finding: the paragraph "Do" of its section in docs/findings.md that fits its place, with the
// placeholders of its commands filled in. A sentence whose command cannot be filled in is left out.
Advice advice_for(const Finding& finding);

}  // namespace ibx::analysis
