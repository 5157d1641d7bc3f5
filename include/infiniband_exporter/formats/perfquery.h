#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace ibx::formats {

struct PerfqueryOutput {
  std::optional<std::uint32_t> capability_mask;
  std::map<std::uint8_t, std::map<std::string, std::uint64_t, std::less<>>> ports;  // Fields by name.
  bool damaged = false;
};

PerfqueryOutput parse_perfquery(std::string_view text);

}  // namespace ibx::formats
