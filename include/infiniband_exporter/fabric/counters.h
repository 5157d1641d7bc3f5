#pragma once

#include <infiniband/mad.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace ibx::fabric {

// Counters that are read, and switched on, together.
enum class Group : std::uint8_t { base, rcv_err_details, xmit_discard_details, vl_xmit_wait, fec };
inline constexpr std::array kGroups{Group::base, Group::rcv_err_details, Group::xmit_discard_details,
                                    Group::vl_xmit_wait, Group::fec};

struct Counter {
  Group group = Group::base;
  std::string_view name;                // Follows "infiniband_switch_" or "infiniband_hca_".
  MAD_FIELDS field = IB_NO_FIELD;       // In PortCounters, or in the group's attribute. For FEC: lane 0 of 12.
  unsigned bits = 16;                   // Of `field`, which sticks at its maximum.
  MAD_FIELDS wide_field = IB_NO_FIELD;  // In PortCountersExtended. For FEC: in the Reed-Solomon layout.
  std::string_view help;
  std::uint32_t scale = 1;
  int virtual_lane = -1;
};

namespace detail {

constexpr Counter lane_wait(int lane) {
  return {.group = Group::vl_xmit_wait,
          .name = "port_vl_transmit_wait_total",
          .field = static_cast<MAD_FIELDS>(IB_PC_PORT_VL_XMIT_WAIT0_F + lane),
          .help = "Ticks in which a virtual lane had data to send and no credits (PortVLXmitWait).",
          .virtual_lane = lane};
}

}  // namespace detail

// Base counters come first, so that a reading without the other groups is short.
// clang-format off
inline constexpr auto kCounters = std::to_array<Counter>({
  // Data counters count four-byte words, whatever the link's width.
  {Group::base, "port_transmit_data_bytes_total", IB_PC_XMT_BYTES_F, 32, IB_PC_EXT_XMT_BYTES_F,
   "Bytes sent (PortXmitData).", 4},
  {Group::base, "port_receive_data_bytes_total", IB_PC_RCV_BYTES_F, 32, IB_PC_EXT_RCV_BYTES_F,
   "Bytes received (PortRcvData).", 4},
  {Group::base, "port_transmit_packets_total", IB_PC_XMT_PKTS_F, 32, IB_PC_EXT_XMT_PKTS_F,
   "Packets sent (PortXmitPkts)."},
  {Group::base, "port_receive_packets_total", IB_PC_RCV_PKTS_F, 32, IB_PC_EXT_RCV_PKTS_F,
   "Packets received (PortRcvPkts)."},
  {Group::base, "port_unicast_transmit_packets_total", IB_NO_FIELD, 0, IB_PC_EXT_XMT_UPKTS_F,
   "Unicast packets sent (PortUnicastXmitPkts)."},
  {Group::base, "port_unicast_receive_packets_total", IB_NO_FIELD, 0, IB_PC_EXT_RCV_UPKTS_F,
   "Unicast packets received (PortUnicastRcvPkts)."},
  {Group::base, "port_multicast_transmit_packets_total", IB_NO_FIELD, 0, IB_PC_EXT_XMT_MPKTS_F,
   "Multicast packets sent (PortMulticastXmitPkts)."},
  {Group::base, "port_multicast_receive_packets_total", IB_NO_FIELD, 0, IB_PC_EXT_RCV_MPKTS_F,
   "Multicast packets received (PortMulticastRcvPkts)."},
  {Group::base, "port_symbol_error_total", IB_PC_ERR_SYM_F, 16, IB_PC_EXT_ERR_SYM_F,
   "Bit errors on the link's lanes (SymbolErrorCounter)."},
  {Group::base, "port_link_error_recovery_total", IB_PC_LINK_RECOVERS_F, 8, IB_PC_EXT_LINK_RECOVERS_F,
   "Times the link retrained without going down (LinkErrorRecoveryCounter)."},
  {Group::base, "port_link_downed_total", IB_PC_LINK_DOWNED_F, 8, IB_PC_EXT_LINK_DOWNED_F,
   "Times the link went down (LinkDownedCounter)."},
  {Group::base, "port_receive_errors_total", IB_PC_ERR_RCV_F, 16, IB_PC_EXT_ERR_RCV_F,
   "Damaged packets received (PortRcvErrors)."},
  {Group::base, "port_receive_remote_physical_errors_total", IB_PC_ERR_PHYSRCV_F, 16, IB_PC_EXT_ERR_PHYSRCV_F,
   "Packets received that an earlier hop marked as bad (PortRcvRemotePhysicalErrors)."},
  {Group::base, "port_receive_switch_relay_errors_total", IB_PC_ERR_SWITCH_REL_F, 16, IB_PC_EXT_ERR_SWITCH_REL_F,
   "Packets received that could not be forwarded (PortRcvSwitchRelayErrors)."},
  {Group::base, "port_transmit_discards_total", IB_PC_XMT_DISCARDS_F, 16, IB_PC_EXT_XMT_DISCARDS_F,
   "Packets dropped because the port was down or congested (PortXmitDiscards)."},
  {Group::base, "port_transmit_constraint_errors_total", IB_PC_ERR_XMTCONSTR_F, 8, IB_PC_EXT_ERR_XMTCONSTR_F,
   "Packets not sent because of a partition or filter (PortXmitConstraintErrors)."},
  {Group::base, "port_receive_constraint_errors_total", IB_PC_ERR_RCVCONSTR_F, 8, IB_PC_EXT_ERR_RCVCONSTR_F,
   "Packets received and dropped because of a partition or filter (PortRcvConstraintErrors)."},
  {Group::base, "port_local_link_integrity_errors_total", IB_PC_ERR_LOCALINTEG_F, 4, IB_PC_EXT_ERR_LOCALINTEG_F,
   "Times physical errors passed the port's threshold (LocalLinkIntegrityErrors)."},
  {Group::base, "port_excessive_buffer_overrun_errors_total", IB_PC_ERR_EXCESS_OVR_F, 4, IB_PC_EXT_ERR_EXCESS_OVR_F,
   "Times receive buffer overruns passed the port's threshold (ExcessiveBufferOverrunErrors)."},
  {Group::base, "port_vl15_dropped_total", IB_PC_VL15_DROPPED_F, 16, IB_PC_EXT_VL15_DROPPED_F,
   "Subnet management packets dropped for lack of buffers (VL15Dropped)."},
  {Group::base, "port_transmit_wait_total", IB_PC_XMT_WAIT_F, 32, IB_PC_EXT_XMT_WAIT_F,
   "Ticks in which the port had data to send and could not (PortXmitWait)."},
  {Group::base, "port_qp1_dropped_total", IB_PC_QP1_DROP_F, 16, IB_PC_EXT_QP1_DROP_F,
   "General management packets dropped for lack of buffers (QP1Dropped)."},

  {Group::rcv_err_details, "port_local_physical_errors_total", IB_PC_RCV_LOCAL_PHY_ERR_F, 16, IB_NO_FIELD,
   "Packets received with a CRC or other physical error (PortLocalPhysicalErrors)."},
  {Group::rcv_err_details, "port_malformed_packet_errors_total", IB_PC_RCV_MALFORMED_PKT_ERR_F, 16, IB_NO_FIELD,
   "Malformed packets received (PortMalformedPktErrors)."},
  {Group::rcv_err_details, "port_buffer_overrun_errors_total", IB_PC_RCV_BUF_OVR_ERR_F, 16, IB_NO_FIELD,
   "Packets lost to a full receive buffer (PortBufferOverrunErrors)."},
  // "dli" is an inherited misspelling.
  {Group::rcv_err_details, "port_dli_mapping_errors_total", IB_PC_RCV_DLID_MAP_ERR_F, 16, IB_NO_FIELD,
   "Packets dropped for want of a route to their LID (PortDLIDMappingErrors)."},
  {Group::rcv_err_details, "port_vl_mapping_errors_total", IB_PC_RCV_VL_MAP_ERR_F, 16, IB_NO_FIELD,
   "Packets dropped for want of a virtual lane (PortVLMappingErrors)."},
  {Group::rcv_err_details, "port_looping_errors_total", IB_PC_RCV_LOOPING_ERR_F, 16, IB_NO_FIELD,
   "Packets dropped because their route led back out of this port (PortLoopingErrors)."},

  {Group::xmit_discard_details, "port_inactive_discards_total", IB_PC_XMT_INACT_DISC_F, 16, IB_NO_FIELD,
   "Packets dropped because the port was not active (PortInactiveDiscards)."},
  {Group::xmit_discard_details, "port_neighbor_mtu_discards_total", IB_PC_XMT_NEIGH_MTU_DISC_F, 16, IB_NO_FIELD,
   "Packets dropped because they were larger than the peer's MTU (PortNeighborMTUDiscards)."},
  {Group::xmit_discard_details, "port_sw_lifetime_limit_discards_total", IB_PC_XMT_SW_LIFE_DISC_F, 16, IB_NO_FIELD,
   "Packets dropped after too long in the switch (PortSwLifetimeLimitDiscards)."},
  {Group::xmit_discard_details, "port_sw_hoq_lifetime_limit_discards_total", IB_PC_XMT_SW_HOL_DISC_F, 16, IB_NO_FIELD,
   "Packets dropped after too long at the head of the queue (PortSwHOQLifetimeLimitDiscards)."},

  {Group::fec, "port_fec_corrected_blocks_total", IB_PESC_FEC_CORR_BLOCK_CTR_LANE0_F, 32,
   IB_PESC_PORT_FEC_CORR_BLOCK_CTR_F, "Blocks that forward error correction repaired, over all lanes."},
  {Group::fec, "port_fec_uncorrectable_blocks_total", IB_PESC_FEC_UNCORR_BLOCK_CTR_LANE0_F, 32,
   IB_PESC_PORT_FEC_UNCORR_BLOCK_CTR_F, "Blocks that forward error correction could not repair, over all lanes."},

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

}  // namespace ibx::fabric
