#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "infiniband_exporter/base/result.h"

namespace ibx::formats {

inline constexpr std::size_t kMostHostlistNames = 65536;

inline constexpr std::size_t kMostHostlistBytes = 4U << 20U;  // Of all those names together.

// Slurm's notation: "a[1-2]b[08-10],c" is seven names. Zero padding counts.
Result<std::vector<std::string>> expand_hostlist(std::string_view text);

// The way back, in rising order and without repeats.
std::string fold_hostlist(const std::vector<std::string>& names);

}  // namespace ibx::formats
