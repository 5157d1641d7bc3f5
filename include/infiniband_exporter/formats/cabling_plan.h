#pragma once

#include <array>

#include "infiniband_exporter/formats/name_map.h"

namespace ibx::formats {

// The cables that a fabric should have: from a table by names, or from saved output of ibnetdiscover.
struct CablingPlan {
  static constexpr std::size_t kMostCables = 400000;

  struct End {
    std::uint32_t device = 0;  // In `devices`.
    std::string port{};        // As written. What it means depends on the device.
  };

  struct Cable {
    std::array<End, 2> ends{};
    std::size_t line = 0;
    std::string label{};
    std::string speed{};              // As written.
    double raw_bytes_per_second = 0;  // The least that it should run at.
    LinkRate usual_rate{};            // In a dump: what it ran at. That is no fault, and no demand either.
  };

  // In a table, a row that cannot be understood is one of `problems`. In a dump it refuses the file.
  static Result<CablingPlan> parse(std::string_view text, const NameMap& names);
  static Result<CablingPlan> load(const std::string& path, const NameMap& names);
  static CablingPlan of(const Topology& dump);

  std::vector<Identity> devices{};  // Of a table: only their names, and perhaps GUIDs.
  std::vector<Cable> cables{};
  std::vector<std::pair<std::size_t, std::string>> problems{};  // Each with its line.
  bool is_dump = false;                                         // It then covers the whole fabric.
};

// "4x HDR", "HDR", "NDR200", "400G" or "400 Gb/s", as bytes a second on the wire.
std::optional<double> parse_planned_speed(std::string_view text);

}  // namespace ibx::formats
