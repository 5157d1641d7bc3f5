// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0
// Debian's kernels have no virtual device with DCB. This adds two, nic0 and nic1, so that the kernel's own netlink
// and ethtool code produces the replies. As on mlx5, pause statistics exist only for priorities that have PFC,
// or else for global pause.
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/module.h>
#include <net/dcbnl.h>

struct nic {
  struct ieee_pfc pfc;
  struct ieee_ets ets;
};

static struct net_device* devices[2];
static ulong paused_us = 2500000;
module_param(paused_us, ulong, 0644);
static ulong pausing_us;
module_param(pausing_us, ulong, 0644);

static struct nic* nic_of(struct net_device* device) { return netdev_priv(device); }

static int get_pfc(struct net_device* device, struct ieee_pfc* pfc) {
  *pfc = nic_of(device)->pfc;
  return 0;
}

static int set_pfc(struct net_device* device, struct ieee_pfc* pfc) {
  nic_of(device)->pfc = *pfc;
  return 0;
}

static int get_ets(struct net_device* device, struct ieee_ets* ets) {
  *ets = nic_of(device)->ets;
  return 0;
}

static int set_ets(struct net_device* device, struct ieee_ets* ets) {
  nic_of(device)->ets = *ets;
  return 0;
}

// Fills in whichever of the two is given, and returns the count.
static int statistics(struct net_device* device, u8* names, u64* values) {
  int count = 0;
#define ADD(value, ...)                              \
  do {                                               \
    if (names) ethtool_sprintf(&names, __VA_ARGS__); \
    if (values) values[count] = value;               \
    count++;                                         \
  } while (0)
  for (int priority = 0; priority < 8; priority++) {
    ADD((1ULL << 40) + priority, "rx_prio%d_bytes", priority);
    ADD(20 + priority, "rx_prio%d_marked", priority);
    if (!(nic_of(device)->pfc.pfc_en >> priority & 1)) continue;
    ADD(100 + device->ifindex, "rx_prio%d_pause", priority);
    ADD(200 + device->ifindex, "tx_prio%d_pause", priority);
    ADD(device == devices[0] ? paused_us : 0, "rx_prio%d_pause_duration", priority);
  }
  if (!nic_of(device)->pfc.pfc_en) {
    ADD(30, "rx_global_pause");
    ADD(0, "rx_global_pause_duration");
    ADD(pausing_us, "tx_global_pause_duration");
  }
  ADD(7, "rx_crc_errors_phy");
  return count;
}

static int count_statistics(struct net_device* device, int set) {
  return set == ETH_SS_STATS ? statistics(device, NULL, NULL) : -EOPNOTSUPP;
}

static void get_names(struct net_device* device, u32 set, u8* names) { statistics(device, names, NULL); }

static void get_values(struct net_device* device, struct ethtool_stats* request, u64* values) {
  statistics(device, NULL, values);
}

static netdev_tx_t drop(struct sk_buff* packet, struct net_device* device) {
  dev_kfree_skb(packet);
  return NETDEV_TX_OK;
}

static const struct net_device_ops netdev_ops = {.ndo_start_xmit = drop, .ndo_set_mac_address = eth_mac_addr};
static const struct dcbnl_rtnl_ops dcb_ops = {
    .ieee_getpfc = get_pfc, .ieee_setpfc = set_pfc, .ieee_getets = get_ets, .ieee_setets = set_ets};
static const struct ethtool_ops ethtool_ops = {
    .get_sset_count = count_statistics, .get_strings = get_names, .get_ethtool_stats = get_values};

static int __init add_devices(void) {
  for (int index = 0; index < ARRAY_SIZE(devices); index++) {
    struct net_device* device = alloc_netdev(sizeof(struct nic), "nic%d", NET_NAME_ENUM, ether_setup);
    if (!device) return -ENOMEM;
    device->netdev_ops = &netdev_ops;
    device->dcbnl_ops = &dcb_ops;
    device->ethtool_ops = &ethtool_ops;
    device->max_mtu = 9000;
    eth_hw_addr_random(device);
    devices[index] = device;
    if (register_netdev(device)) return -ENODEV;
  }
  return 0;
}

module_init(add_devices);
MODULE_DESCRIPTION("Virtual Ethernet devices with DCB");
MODULE_LICENSE("GPL");
