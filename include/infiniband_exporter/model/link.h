#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ibx {

// In rising order.
enum class Speed : std::uint8_t { unknown, sdr, ddr, qdr, fdr10, fdr, edr, hdr, ndr, xdr };

std::string_view to_string(Speed speed);
Speed parse_speed(std::string_view name);

struct LinkRate {
  std::uint8_t lanes = 0;  // 0 if unknown.
  Speed speed = Speed::unknown;

  bool known() const { return lanes != 0 && speed != Speed::unknown; }
  std::optional<double> bytes_per_second() const;
  std::optional<double> raw_bytes_per_second() const;  // Before line coding and FEC.
  bool is_below(LinkRate other) const { return other.known() && (lanes < other.lanes || speed < other.speed); }
  auto operator<=>(const LinkRate&) const = default;
};

std::string to_string(LinkRate rate);  // "4x EDR"

// The widths and speeds that a port may use. Empty if unknown.
struct LinkModes {
  std::uint16_t lanes = 0;   // Bit n: n lanes.
  std::uint16_t speeds = 0;  // Bit n: Speed n.

  void add(Speed speed) { speeds |= 1U << static_cast<unsigned>(speed); }
  LinkModes shared_with(LinkModes other) const;
  LinkRate best() const;
  auto operator<=>(const LinkModes&) const = default;
};

}  // namespace ibx
