#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ibx {

// Counters that are read, and switched on, together.
enum class Group : std::uint8_t { base, rcv_err_details, xmit_discard_details, vl_xmit_wait, fec };
inline constexpr std::array kGroups{Group::base, Group::rcv_err_details, Group::xmit_discard_details,
                                    Group::vl_xmit_wait, Group::fec};

struct Counter {
  Group group = Group::base;
  std::string_view name;   // Follows "infiniband_switch_" or "infiniband_hca_".
  std::string_view field;  // Its name in the specification, and in perfquery's output.
  unsigned offset = 0;  // In bits, within PortCounters or the group's attribute; 0 if not there. For FEC: lane 0 of 12.
  unsigned bits = 16;   // At that offset, where it sticks at its maximum.
  unsigned wide_offset = 0;  // In PortCountersExtended. For FEC: in the Reed-Solomon layout.
  std::string_view help;
  std::uint32_t scale = 1;
  int virtual_lane = -1;
};

namespace detail {

constexpr Counter lane_wait(int lane) {
  return {.group = Group::vl_xmit_wait,
          .name = "port_vl_transmit_wait_total",
          .field = "PortVLXmitWait",
          .offset = 32U + 16U * lane,
          .help = "Ticks in which a virtual lane had data to send and no credits (PortVLXmitWait).",
          .virtual_lane = lane};
}

}  // namespace detail

// Base counters come first, so that a reading without the other groups is short.
// clang-format off
inline constexpr auto kCounters = std::to_array<Counter>({
  // Data counters count four-byte words, whatever the link's width.
  {Group::base, "port_transmit_data_bytes_total", "PortXmitData", 192, 32, 64,
   "Bytes sent (PortXmitData).", 4},
  {Group::base, "port_receive_data_bytes_total", "PortRcvData", 224, 32, 128,
   "Bytes received (PortRcvData).", 4},
  {Group::base, "port_transmit_packets_total", "PortXmitPkts", 256, 32, 192,
   "Packets sent (PortXmitPkts)."},
  {Group::base, "port_receive_packets_total", "PortRcvPkts", 288, 32, 256,
   "Packets received (PortRcvPkts)."},
  {Group::base, "port_unicast_transmit_packets_total", "PortUnicastXmitPkts", 0, 0, 320,
   "Unicast packets sent (PortUnicastXmitPkts)."},
  {Group::base, "port_unicast_receive_packets_total", "PortUnicastRcvPkts", 0, 0, 384,
   "Unicast packets received (PortUnicastRcvPkts)."},
  {Group::base, "port_multicast_transmit_packets_total", "PortMulticastXmitPkts", 0, 0, 448,
   "Multicast packets sent (PortMulticastXmitPkts)."},
  {Group::base, "port_multicast_receive_packets_total", "PortMulticastRcvPkts", 0, 0, 512,
   "Multicast packets received (PortMulticastRcvPkts)."},
  {Group::base, "port_symbol_error_total", "SymbolErrorCounter", 32, 16, 576,
   "Bit errors on the link's lanes (SymbolErrorCounter)."},
  {Group::base, "port_link_error_recovery_total", "LinkErrorRecoveryCounter", 48, 8, 640,
   "Times the link retrained without going down (LinkErrorRecoveryCounter)."},
  {Group::base, "port_link_downed_total", "LinkDownedCounter", 56, 8, 704,
   "Times the link went down (LinkDownedCounter)."},
  {Group::base, "port_receive_errors_total", "PortRcvErrors", 64, 16, 768,
   "Damaged packets received (PortRcvErrors)."},
  {Group::base, "port_receive_remote_physical_errors_total", "PortRcvRemotePhysicalErrors", 80, 16, 832,
   "Packets received that an earlier hop marked as bad (PortRcvRemotePhysicalErrors)."},
  {Group::base, "port_receive_switch_relay_errors_total", "PortRcvSwitchRelayErrors", 96, 16, 896,
   "Packets received that could not be forwarded (PortRcvSwitchRelayErrors)."},
  {Group::base, "port_transmit_discards_total", "PortXmitDiscards", 112, 16, 960,
   "Packets dropped because the port was down or congested (PortXmitDiscards)."},
  {Group::base, "port_transmit_constraint_errors_total", "PortXmitConstraintErrors", 128, 8, 1024,
   "Packets not sent because of a partition or filter (PortXmitConstraintErrors)."},
  {Group::base, "port_receive_constraint_errors_total", "PortRcvConstraintErrors", 136, 8, 1088,
   "Packets received and dropped because of a partition or filter (PortRcvConstraintErrors)."},
  {Group::base, "port_local_link_integrity_errors_total", "LocalLinkIntegrityErrors", 152, 4, 1152,
   "Times physical errors passed the port's threshold (LocalLinkIntegrityErrors)."},
  {Group::base, "port_excessive_buffer_overrun_errors_total", "ExcessiveBufferOverrunErrors", 156, 4, 1216,
   "Times receive buffer overruns passed the port's threshold (ExcessiveBufferOverrunErrors)."},
  {Group::base, "port_vl15_dropped_total", "VL15Dropped", 176, 16, 1280,
   "Subnet management packets dropped for lack of buffers (VL15Dropped)."},
  {Group::base, "port_transmit_wait_total", "PortXmitWait", 320, 32, 1344,
   "Ticks in which the port had data to send and could not (PortXmitWait)."},
  {Group::base, "port_qp1_dropped_total", "QP1Dropped", 160, 16, 1408,
   "General management packets dropped for lack of buffers (QP1Dropped)."},

  {Group::rcv_err_details, "port_local_physical_errors_total", "PortLocalPhysicalErrors", 32, 16, 0,
   "Packets received with a CRC or other physical error (PortLocalPhysicalErrors)."},
  {Group::rcv_err_details, "port_malformed_packet_errors_total", "PortMalformedPktErrors", 48, 16, 0,
   "Malformed packets received (PortMalformedPktErrors)."},
  {Group::rcv_err_details, "port_buffer_overrun_errors_total", "PortBufferOverrunErrors", 64, 16, 0,
   "Packets lost to a full receive buffer (PortBufferOverrunErrors)."},
  // "dli" is an inherited misspelling.
  {Group::rcv_err_details, "port_dli_mapping_errors_total", "PortDLIDMappingErrors", 80, 16, 0,
   "Packets dropped for want of a route to their LID (PortDLIDMappingErrors)."},
  {Group::rcv_err_details, "port_vl_mapping_errors_total", "PortVLMappingErrors", 96, 16, 0,
   "Packets dropped for want of a virtual lane (PortVLMappingErrors)."},
  {Group::rcv_err_details, "port_looping_errors_total", "PortLoopingErrors", 112, 16, 0,
   "Packets dropped because their route led back out of this port (PortLoopingErrors)."},

  {Group::xmit_discard_details, "port_inactive_discards_total", "PortInactiveDiscards", 32, 16, 0,
   "Packets dropped because the port was not active (PortInactiveDiscards)."},
  {Group::xmit_discard_details, "port_neighbor_mtu_discards_total", "PortNeighborMTUDiscards", 48, 16, 0,
   "Packets dropped because they were larger than the peer's MTU (PortNeighborMTUDiscards)."},
  {Group::xmit_discard_details, "port_sw_lifetime_limit_discards_total", "PortSwLifetimeLimitDiscards", 64, 16, 0,
   "Packets dropped after too long in the switch (PortSwLifetimeLimitDiscards)."},
  {Group::xmit_discard_details, "port_sw_hoq_lifetime_limit_discards_total", "PortSwHOQLifetimeLimitDiscards", 80, 16, 0,
   "Packets dropped after too long at the head of the queue (PortSwHOQLifetimeLimitDiscards)."},

  {Group::fec, "port_fec_corrected_blocks_total", "FECCorrectableBlocks", 352, 32, 1120,
   "Blocks that forward error correction repaired, over all lanes."},
  {Group::fec, "port_fec_uncorrectable_blocks_total", "FECUncorrectableBlocks", 736, 32, 1152,
   "Blocks that forward error correction could not repair, over all lanes."},

  // Lane 15 has no flow control, so it never waits.
  detail::lane_wait(0), detail::lane_wait(1), detail::lane_wait(2), detail::lane_wait(3), detail::lane_wait(4),
  detail::lane_wait(5), detail::lane_wait(6), detail::lane_wait(7), detail::lane_wait(8), detail::lane_wait(9),
  detail::lane_wait(10), detail::lane_wait(11), detail::lane_wait(12), detail::lane_wait(13), detail::lane_wait(14),
});
// clang-format on

using CounterId = std::size_t;     // An index into kCounters.
using CounterSet = std::uint64_t;  // One bit per CounterId.
static_assert(kCounters.size() <= 64);

constexpr CounterSet bit(CounterId id) { return CounterSet{1} << id; }

constexpr bool is_saturated(CounterId id, std::uint64_t narrow_value) {
  return narrow_value == (std::uint64_t{1} << kCounters[id].bits) - 1;
}

// A name that the table lacks does not compile.
consteval CounterId counter_id(std::string_view name) {
  CounterId id = 0;
  while (kCounters.at(id).name != name) ++id;
  return id;
}

constexpr CounterSet counters_of(Group group) {
  CounterSet set = 0;
  for (CounterId id = 0; id < kCounters.size(); ++id) {
    if (kCounters[id].group == group) set |= bit(id);
  }
  return set;
}

inline constexpr CounterId kTransmitData = counter_id("port_transmit_data_bytes_total");
inline constexpr CounterId kReceiveData = counter_id("port_receive_data_bytes_total");
inline constexpr CounterId kTransmitWait = counter_id("port_transmit_wait_total");
inline constexpr CounterId kTransmitDiscards = counter_id("port_transmit_discards_total");
inline constexpr CounterId kLinkDowned = counter_id("port_link_downed_total");
inline constexpr CounterId kQp1Dropped = counter_id("port_qp1_dropped_total");
inline constexpr CounterSet kTrafficCounters = bit(counter_id("port_symbol_error_total")) - 1;
// Devices with 64-bit error counters keep these in both attributes, and real ones can count in only one of the two.
inline constexpr CounterSet kDoubleCounted = counters_of(Group::base) & ~kTrafficCounters & ~bit(kQp1Dropped);

}  // namespace ibx
