#include <linux/dcbnl.h>

#include <algorithm>

#include "infiniband_exporter/sources/host/kernel.h"
#include "infiniband_exporter/sources/host/netlink.h"

namespace ibx::host {
namespace {

constexpr unsigned kRoceV2Port = 4791;
constexpr unsigned kRoceV1Ethertype = 0x8915;

bool names_roce(const dcb_app& entry) {
  if (entry.selector == IEEE_8021QAZ_APP_SEL_ETHERTYPE) return entry.protocol == kRoceV1Ethertype;
  const bool udp = entry.selector == IEEE_8021QAZ_APP_SEL_DGRAM || entry.selector == IEEE_8021QAZ_APP_SEL_ANY;
  return udp && entry.protocol == kRoceV2Port;
}

}  // namespace

std::optional<Dcb> decode_dcb(std::span<const std::uint8_t> attributes) {
  const netlink::Bytes ieee = netlink::find(attributes, DCB_ATTR_IEEE).payload;
  if (ieee.empty()) return std::nullopt;
  Dcb dcb;
  if (const auto pfc = netlink::find(ieee, DCB_ATTR_IEEE_PFC).as<ieee_pfc>()) dcb.pfc = pfc->pfc_en;
  if (const auto ets = netlink::find(ieee, DCB_ATTR_IEEE_ETS).as<ieee_ets>()) {
    dcb.ets = Ets{std::to_array(ets->prio_tc), std::to_array(ets->tc_tsa), std::to_array(ets->tc_tx_bw)};
  }
  for (const netlink::Attribute& attribute :
       netlink::attributes_in(netlink::find(ieee, DCB_ATTR_IEEE_APP_TABLE).payload)) {
    const auto entry = attribute.as<dcb_app>();
    if (attribute.type != DCB_ATTR_IEEE_APP || !entry || entry->priority >= kPriorities) continue;
    if (entry->selector == IEEE_8021QAZ_APP_SEL_DSCP) {
      unsigned& priority = dcb.dscp_priorities[entry->protocol];
      priority = std::max<unsigned>(priority, entry->priority);  // Of several entries, the highest counts.
    } else if (names_roce(*entry)) {
      dcb.roce_priority = entry->priority;
    }
  }
  return dcb;
}

}  // namespace ibx::host
