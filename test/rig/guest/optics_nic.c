// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0
// Adds an Ethernet device, opticN, for each module in images.h, which the test writes. It counts the reads that touch
// a latched flag. It can also lend PFC on priority 3 to a veth, which has no DCB of its own.
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/module.h>
#include <net/dcbnl.h>

struct half_page {
  int device, address, page, start;
  u8 bytes[128];
};
#include "images.h"  // It defines DEVICES and halves[].

static uint latched_reads;
module_param(latched_reads, uint, 0644);
static uint reads;
module_param(reads, uint, 0644);
static int removed = -1;
module_param(removed, int, 0644);
static char* with_pfc = "";
module_param(with_pfc, charp, 0444);

static int number_of(struct net_device* device) { return *(int*)netdev_priv(device); }

static const u8* half_at(int device, int address, int page, int offset) {
  for (int index = 0; index < ARRAY_SIZE(halves); index++) {
    const struct half_page* half = &halves[index];
    if (half->device == device && half->address == address && half->page == page && half->start == (offset & 128))
      return half->bytes;
  }
  return NULL;
}

static bool touches(const struct ethtool_module_eeprom* request, int page, int first, int last) {
  return request->page == page && request->offset <= last && request->offset + request->length > first;
}

static int read_module(struct net_device* device, const struct ethtool_module_eeprom* request,
                       struct netlink_ext_ack* error) {
  const u8* half = half_at(number_of(device), request->i2c_address, request->page, request->offset);
  if (!half || number_of(device) == removed) return -EIO;
  const u8 type = *half_at(number_of(device), 0x50, 0, 0);
  reads++;
  if (type >= 0x18) latched_reads += touches(request, 0, 8, 13) || touches(request, 0x11, 134, 153);
  if (type >= 0x0c && type <= 0x11) latched_reads += touches(request, 0, 3, 21);
  memcpy(request->data, half + request->offset % 128, request->length);
  return request->length;
}

static int get_fec(struct net_device* device, struct ethtool_fecparam* fec) {
  fec->fec = fec->active_fec = ETHTOOL_FEC_RS;
  return 0;
}

static void get_fec_statistics(struct net_device* device, struct ethtool_fec_stats* statistics) {
  statistics->corrected_bits.total = 5000 + number_of(device);
  statistics->uncorrectable_blocks.total = 7;
}

static int get_down_reason(struct net_device* device, struct ethtool_link_ext_state_info* reason) {
  if (netif_carrier_ok(device)) return -ENODATA;
  reason->link_ext_state = ETHTOOL_LINK_EXT_STATE_AUTONEG;
  reason->autoneg = ETHTOOL_LINK_EXT_SUBSTATE_AN_FEC_MISMATCH_DURING_OVERRIDE;
  return 0;
}

static int change_carrier(struct net_device* device, bool is_on) {
  (is_on ? netif_carrier_on : netif_carrier_off)(device);
  return 0;
}

static netdev_tx_t drop(struct sk_buff* packet, struct net_device* device) {
  dev_kfree_skb(packet);
  return NETDEV_TX_OK;
}

static int get_pfc(struct net_device* device, struct ieee_pfc* pfc) {
  pfc->pfc_en = 1 << 3;
  return 0;
}

static const struct net_device_ops netdev_ops = {.ndo_start_xmit = drop, .ndo_change_carrier = change_carrier};
static const struct dcbnl_rtnl_ops dcb_ops = {.ieee_getpfc = get_pfc};
static const struct ethtool_ops ethtool_ops = {.get_module_eeprom_by_page = read_module,
                                               .get_fecparam = get_fec,
                                               .get_fec_stats = get_fec_statistics,
                                               .get_link = ethtool_op_get_link,
                                               .get_link_ext_state = get_down_reason};

static int __init add_devices(void) {
  struct net_device* veth = dev_get_by_name(&init_net, with_pfc);
  if (veth) veth->dcbnl_ops = &dcb_ops;
  for (int index = 0; index < DEVICES; index++) {
    struct net_device* device = alloc_netdev(sizeof(int), "optic%d", NET_NAME_ENUM, ether_setup);
    if (!device) return -ENOMEM;
    *(int*)netdev_priv(device) = index;
    device->netdev_ops = &netdev_ops;
    device->ethtool_ops = &ethtool_ops;
    eth_hw_addr_random(device);
    if (register_netdev(device)) return -ENODEV;
  }
  return 0;
}

module_init(add_devices);
MODULE_DESCRIPTION("Virtual Ethernet devices with pluggable modules");
MODULE_LICENSE("GPL");
