#pragma once

#include <cstdint>

// NodeInfo's DeviceID of the chips that the exporter treats in a way of their own.
namespace ibx::chip {

inline constexpr std::uint16_t kSwitchX = 0xc738;
inline constexpr std::uint16_t kSwitchIb = 0xcb20;
inline constexpr std::uint16_t kSwitchIb2 = 0xcf08;
inline constexpr std::uint16_t kAggregationNode = 0xcf09;  // SHARP's, inside a switch.
inline constexpr std::uint16_t kQuantum = 0xd2f0;
inline constexpr std::uint16_t kQuantum2 = 0xd2f2;
inline constexpr std::uint16_t kQuantum3 = 0xd2f4;
inline constexpr std::uint16_t kConnectX6 = 0x101b;
inline constexpr std::uint16_t kConnectX7 = 0x1021;

constexpr bool is_quantum(std::uint16_t model) { return model == kQuantum || model == kQuantum2 || model == kQuantum3; }

}  // namespace ibx::chip
