#include "infiniband_exporter/mad/attributes.h"

#include <endian.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include "infiniband_exporter/base/log.h"

namespace ibx::mad {
namespace {

// PortInfo's CapabilityMask and CapabilityMask2.
constexpr std::uint32_t kIsSm = 1U << 1U;
constexpr std::uint32_t kHasExtendedSpeeds = 1U << 14U;
constexpr std::uint32_t kHasMask2 = 1U << 15U;
constexpr std::uint32_t kHasPortInfoExtended = 1U << 1U;
constexpr std::uint32_t kHasExtendedSpeeds2 = 1U << 11U;

// PerfMgt's CapabilityMask and CapabilityMask2.
constexpr std::uint32_t kHasAllPortSelect = 1U << 8U;
constexpr std::uint32_t kWideTraffic = 1U << 9U;
constexpr std::uint32_t kWideTrafficWithoutCasts = 1U << 10U;
constexpr std::uint32_t kHasTransmitWait = 1U << 12U;
constexpr std::uint32_t kHasReedSolomonCounters = 1U << 14U;
constexpr std::uint32_t kHasQp1Dropped = 1U << 15U;
constexpr std::uint32_t kWideErrors = 1U << 1U;

constexpr unsigned kExtendedSpeedsOff = 30;
constexpr unsigned kPhysicalLinkUp = 5;
constexpr unsigned kPhysicalRecovering = 6;
constexpr unsigned kFecLanes = 12;
constexpr std::size_t kDescriptionSize = 64;

constexpr CounterSet kNarrowBase = [] {
  CounterSet set = 0;
  for (CounterId id = 0; id < kCounters.size(); ++id) {
    if (kCounters[id].offset != 0) set |= bit(id);
  }
  return set & counters_of(Group::base);
}();

std::uint32_t mask2_of(const std::uint8_t* management_info) {
  const bool present = (field(management_info, IB_PORT_CAPMASK_F) & kHasMask2) != 0;
  return present ? field(management_info, IB_PORT_CAPMASK2_F) : 0;
}

LinkModes decode_modes(std::uint32_t widths, std::uint32_t speeds, std::uint32_t extended_speeds) {
  constexpr std::array<unsigned, 5> kLanes{1, 4, 8, 12, 2};
  constexpr std::array kSpeeds{Speed::sdr, Speed::ddr, Speed::qdr, Speed::fdr, Speed::edr, Speed::hdr, Speed::ndr};
  const std::uint32_t all_speeds = (speeds & 0b111U) | extended_speeds << 3U;
  LinkModes modes;
  for (unsigned index = 0; index < kLanes.size(); ++index) {
    if ((widths >> index & 1U) != 0) modes.lanes |= 1U << kLanes[index];
  }
  for (unsigned index = 0; index < kSpeeds.size(); ++index) {
    if ((all_speeds >> index & 1U) != 0) modes.add(kSpeeds[index]);
  }
  return modes;
}

// libibmad 44 has no fields for LinkSpeedExtActive2, -Supported2 and -Enabled2, which share one byte. 1 is XDR.
void add_xdr(const std::uint8_t* port_info, Port& port) {
  const unsigned bits = port_info[56];
  if ((bits >> 3U & 1U) != 0) port.supported.add(Speed::xdr);
  if ((bits >> 3U & bits & 1U) != 0) port.enabled.add(Speed::xdr);
  const unsigned active = bits >> 5U & 3U;
  if (active != 0 && has_link(port.state)) port.rate.speed = active == 1 ? Speed::xdr : Speed::unknown;
}

// Counters are read by offset: libibmad 44 places QP1Dropped two bytes too far, on VL15Dropped.
std::uint64_t bits_at(const std::uint8_t* data, unsigned offset, unsigned bits) {
  std::uint64_t word = 0;  // No counter starts within the last eight bytes of its attribute.
  std::memcpy(&word, data + offset / 8, sizeof word);
  return be64toh(word) << offset % 8 >> (64 - bits);
}

std::uint8_t decode_data_lanes(std::uint32_t code) {
  constexpr std::array<std::uint8_t, 6> kLanes{0, 1, 2, 4, 8, 15};
  return code < kLanes.size() ? kLanes[code] : 0;
}

}  // namespace

PortState decode_port_state(const std::uint8_t* port_info) {
  const PortState state = port_state_of(field(port_info, IB_PORT_STATE_F));
  const std::uint32_t physical = field(port_info, IB_PORT_PHYS_STATE_F);
  const bool has_signal = physical == kPhysicalLinkUp || physical == kPhysicalRecovering;
  return has_signal || state == PortState::unknown ? state : PortState::down;
}

Port decode_port(std::uint8_t number, const std::uint8_t* port_info, const std::uint8_t* management_info,
                 const std::uint8_t* vendor_info) {
  const bool extended = (field(management_info, IB_PORT_CAPMASK_F) & kHasExtendedSpeeds) != 0;
  const auto modes = [&](MAD_FIELDS width, MAD_FIELDS speed, MAD_FIELDS extended_speed) {
    const std::uint32_t extended_speeds = extended ? field(port_info, extended_speed) : 0;
    return decode_modes(field(port_info, width), field(port_info, speed),
                        extended_speeds == kExtendedSpeedsOff ? 0 : extended_speeds);
  };
  Port port{.number = number, .state = decode_port_state(port_info)};
  port.supported =
      modes(IB_PORT_LINK_WIDTH_SUPPORTED_F, IB_PORT_LINK_SPEED_SUPPORTED_F, IB_PORT_LINK_SPEED_EXT_SUPPORTED_F);
  port.enabled = modes(IB_PORT_LINK_WIDTH_ENABLED_F, IB_PORT_LINK_SPEED_ENABLED_F, IB_PORT_LINK_SPEED_EXT_ENABLED_F)
                     .shared_with(port.supported);
  if (has_link(port.state)) {  // A down port keeps a stale width and speed.
    port.data_lanes = decode_data_lanes(field(port_info, IB_PORT_OPER_VLS_F));
    port.rate = modes(IB_PORT_LINK_WIDTH_ACTIVE_F, IB_PORT_LINK_SPEED_ACTIVE_F, IB_PORT_LINK_SPEED_EXT_ACTIVE_F).best();
    if (port.rate.speed == Speed::qdr && (field(vendor_info, IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F) & 1U) != 0) {
      port.rate.speed = Speed::fdr10;
    }
  }
  if (extended && (mask2_of(management_info) & kHasExtendedSpeeds2) != 0) add_xdr(port_info, port);
  return port;
}

void decode_management_port(const std::uint8_t* management_info, Device& device) {
  device.lid = static_cast<Lid>(field(management_info, IB_PORT_LID_F));
  device.lmc = static_cast<std::uint8_t>(field(management_info, IB_PORT_LMC_F));
  device.runs_subnet_manager = (field(management_info, IB_PORT_CAPMASK_F) & kIsSm) != 0;
  device.has_extended_port_info = (mask2_of(management_info) & kHasPortInfoExtended) != 0;
}

std::string decode_description(const void* description) {
  const auto* text = static_cast<const char*>(description);
  return {text, ::strnlen(text, kDescriptionSize)};
}

Identity decode_identity(const std::uint8_t* node_info, const char* description) {
  const std::uint32_t type = field(node_info, IB_NODE_TYPE_F);
  return {.type = type == IB_NODE_SWITCH || type == IB_NODE_ROUTER ? static_cast<NodeType>(type) : NodeType::hca,
          .guid = field64(node_info, IB_NODE_PORT_GUID_F),
          .node_guid = field64(node_info, IB_NODE_GUID_F),
          .description = decode_description(description)};
}

Capabilities Capabilities::from_masks(std::uint32_t mask, std::uint32_t mask2) {
  Capabilities result;
  result.mask_ = mask;
  result.reed_solomon = (mask & kHasReedSolomonCounters) != 0;
  if ((mask & kWideTrafficWithoutCasts) != 0) result.wide = kTrafficCounters & kNarrowBase;
  if ((mask & kWideTraffic) != 0) result.wide = kTrafficCounters;
  if (result.wide != 0 && (mask2 & kWideErrors) != 0) result.wide |= counters_of(Group::base) & ~kTrafficCounters;
  CounterSet narrow = kNarrowBase;
  if ((mask & kHasTransmitWait) == 0) narrow &= ~bit(kTransmitWait);
  if ((mask & kHasQp1Dropped) == 0) narrow &= ~bit(kQp1Dropped);
  result.narrow = narrow & ~result.wide;
  result.also_narrow = narrow & result.wide & kDoubleCounted;
  result.sums_ports = (mask & kHasAllPortSelect) != 0;
  return result;
}

Capabilities Capabilities::from_class_port_info(const std::uint8_t* info) {
  return from_masks(field(info, IB_CPI_CAPMASK_F), field(info, IB_CPI_CAPMASK2_F));
}

Capabilities Capabilities::without_wide_counters() const {
  return from_masks(mask_ & ~(kWideTraffic | kWideTrafficWithoutCasts), 0);
}

void decode_counters(const std::uint8_t* data, CounterSet wanted, Layout layout, PortReading& port) {
  for (; wanted != 0; wanted &= wanted - 1) {
    const auto id = static_cast<CounterId>(std::countr_zero(wanted));
    const Counter& counter = kCounters[id];
    const bool fec = counter.group == Group::fec;
    if (layout == Layout::wide && !fec) {
      port.set_wide(id, bits_at(data, counter.wide_offset, 64));
      continue;
    }
    const unsigned first = layout == Layout::wide ? counter.wide_offset : counter.offset;
    const unsigned fields = fec && layout == Layout::narrow ? kFecLanes : 1;
    std::uint64_t sum = 0;
    bool stuck = false;
    for (unsigned lane = 0; lane < fields; ++lane) {
      const std::uint64_t value = bits_at(data, first + lane * counter.bits, counter.bits);
      sum += value;
      stuck = stuck || is_saturated(id, value);
    }
    port.set(id, sum, stuck);
  }
}

std::optional<Layout> decode_fec_layout(const std::uint8_t* port_info_extended) {
  constexpr std::uint32_t kHasFecMode = 1;
  constexpr std::uint32_t kFireCode = 1;
  // The standard's three, then Mellanox's own; 13 and 14 come with retransmission (PLR).
  constexpr std::array kReedSolomon{2U, 3U, 4U, 8U, 9U, 10U, 13U, 14U};
  if ((field(port_info_extended, IB_PORT_EXT_CAPMASK_F) & kHasFecMode) == 0) return Layout::narrow;
  const std::uint32_t mode = field(port_info_extended, IB_PORT_EXT_FEC_MODE_ACTIVE_F);
  if (std::ranges::count(kReedSolomon, mode) > 0) return Layout::wide;
  if (mode == kFireCode) return Layout::narrow;
  static std::atomic_flag has_reported;
  if (mode != 0 && !has_reported.test_and_set())
    log::warn("ports with an unknown FEC mode have no fec series", {{"mode", std::to_string(mode)}});
  return std::nullopt;
}

}  // namespace ibx::mad
