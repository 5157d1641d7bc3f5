#include "infiniband_exporter/model/link.h"

#include <fmt/core.h>

#include <array>
#include <bit>

#include "infiniband_exporter/base/text.h"

namespace ibx {
namespace {

struct LaneSpeed {
  std::string_view name;
  double bits_per_second;
  double raw_bits_per_second;
};

constexpr std::array<LaneSpeed, 10> kLaneSpeeds{{{"unknown", 0, 0},
                                                 {"SDR", 2e9, 2.5e9},
                                                 {"DDR", 4e9, 5e9},
                                                 {"QDR", 8e9, 10e9},
                                                 {"FDR10", 10e9, 10.3125e9},
                                                 {"FDR", 13.64e9, 14.0625e9},
                                                 {"EDR", 25e9, 25.78125e9},
                                                 {"HDR", 50e9, 53.125e9},
                                                 {"NDR", 100e9, 106.25e9},
                                                 {"XDR", 200e9, 212.5e9}}};

const LaneSpeed& lane(Speed speed) { return kLaneSpeeds.at(static_cast<std::size_t>(speed)); }

std::uint8_t highest_bit(std::uint16_t bits) {
  return bits == 0 ? 0 : static_cast<std::uint8_t>(std::bit_width(bits) - 1);
}

}  // namespace

std::string_view to_string(Speed speed) { return lane(speed).name; }

Speed parse_speed(std::string_view name) {
  const std::string wanted = to_lower(name);
  for (std::size_t index = 0; index < kLaneSpeeds.size(); ++index) {
    if (to_lower(kLaneSpeeds[index].name) == wanted) return static_cast<Speed>(index);
  }
  return Speed::unknown;
}

std::optional<double> LinkRate::bytes_per_second() const {
  return known() ? std::optional(lane(speed).bits_per_second * lanes / 8) : std::nullopt;
}

std::optional<double> LinkRate::raw_bytes_per_second() const {
  return known() ? std::optional(lane(speed).raw_bits_per_second * lanes / 8) : std::nullopt;
}

std::string to_string(LinkRate rate) { return fmt::format("{}x {}", rate.lanes, to_string(rate.speed)); }

LinkModes LinkModes::shared_with(LinkModes other) const {
  return {static_cast<std::uint16_t>(lanes & other.lanes), static_cast<std::uint16_t>(speeds & other.speeds)};
}

LinkRate LinkModes::best() const { return {highest_bit(lanes), static_cast<Speed>(highest_bit(speeds))}; }

}  // namespace ibx
