#include "infiniband_exporter/base/pattern.h"

namespace ibx {

std::regex compile_pattern(const std::string& pattern) { return std::regex(pattern); }

std::string pattern_for_only(const std::string& text) {
  return "^" + std::regex_replace(text, compile_pattern(R"(\W)"), R"(\$&)") + "$";
}

}  // namespace ibx
