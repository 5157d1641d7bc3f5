#pragma once

#include <string>
#include <string_view>

namespace ibx::analysis {

// What to do about a finding: the paragraph "Do" of its section in docs/findings.md, which is compiled in.
std::string advice_for(std::string_view check);

}  // namespace ibx::analysis
