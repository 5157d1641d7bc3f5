#pragma once

#include <array>
#include <string>
#include <string_view>

#include "infiniband_exporter/model/place.h"

namespace ibx {

enum class Severity : std::uint8_t { info, warning, critical };

inline std::string_view to_string(Severity severity) {
  constexpr std::array<std::string_view, 3> kNames{"info", "warning", "critical"};
  return kNames.at(static_cast<std::size_t>(severity));
}

struct Finding {
  std::string check;
  Severity severity = Severity::info;
  Place place{};
  std::string evidence{};
  WallTime since{};
  WallTime confirmed{};         // When its check last found it.
  std::string serial_number{};  // Of the cable there, if known.

  // There is one finding for each check and place.
  using Key = std::pair<std::string, Place::Key>;
  Key key() const { return {check, place.key()}; }

  std::string summary() const;
  std::string brief() const;  // "mlx5_4 is down (Polling)"
};

}  // namespace ibx
