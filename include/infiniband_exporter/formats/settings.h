#pragma once

#include <string>
#include <vector>

#include "infiniband_exporter/base/result.h"

namespace ibx::formats {

// One key of --config.file.
struct Setting {
  std::string key{};  // As a flag without its dashes. Nested keys are joined with dots.
  std::vector<std::string> values{};
  std::size_t line = 0;
};

// An error begins with "line N: ".
Result<std::vector<Setting>> parse_settings(std::string_view text);

}  // namespace ibx::formats
