#include "infiniband_exporter/sources/host/kernel.h"

#include <infiniband/verbs.h>
#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>
#include <unistd.h>

#include <mutex>

#include "infiniband_exporter/sources/host/netlink.h"

namespace ibx::host {
namespace {

constexpr std::uint16_t rdma_command(unsigned command) { return RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command); }

// RDMA netlink lists both resources and counters as entries of a name and a value.
Counters named_values(netlink::Bytes table, std::uint16_t name_type, std::uint16_t value_type) {
  Counters values;
  for (const netlink::Attribute& entry : netlink::attributes_in(table)) {
    if (const auto value = netlink::find(entry.payload, value_type).as<std::uint64_t>()) {
      values.emplace(netlink::find(entry.payload, name_type).text(), *value);
    }
  }
  return values;
}

class RealKernel final : public Kernel {
 public:
  std::optional<Counters> rdma_resources(const std::string& device) override {
    std::optional<Counters> resources;
    ask_rdma(device, RDMA_NLDEV_CMD_RES_GET, std::nullopt, [&](netlink::Bytes reply) {
      resources = named_values(netlink::find(reply, RDMA_NLDEV_ATTR_RES_SUMMARY).payload,
                               RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR);
    });
    return resources;
  }

  std::optional<Counters> rdma_counters(const std::string& device, unsigned port) override {
    std::optional<Counters> counters;
    ask_rdma(device, RDMA_NLDEV_CMD_STAT_GET, port, [&](netlink::Bytes reply) {
      counters = named_values(netlink::find(reply, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS).payload,
                              RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE);
    });
    return counters;
  }

  std::optional<Mtu> rdma_mtu(const std::string& device, unsigned port) override {
    if (::access("/dev/infiniband", F_OK) != 0) return std::nullopt;
    std::optional<Mtu> mtu;
    ibv_device** devices = ibv_get_device_list(nullptr);
    for (ibv_device** entry = devices; entry != nullptr && *entry != nullptr; ++entry) {
      ibv_context* context = device == ibv_get_device_name(*entry) ? ibv_open_device(*entry) : nullptr;
      if (context == nullptr) continue;
      ibv_port_attr attributes{};
      const auto bytes = [](ibv_mtu code) { return code >= IBV_MTU_256 && code <= IBV_MTU_4096 ? 128U << code : 0; };
      if (ibv_query_port(context, static_cast<std::uint8_t>(port), &attributes) == 0 &&
          bytes(attributes.active_mtu) != 0) {
        mtu = Mtu{bytes(attributes.active_mtu), bytes(attributes.max_mtu)};
      }
      ibv_close_device(context);
    }
    if (devices != nullptr) ibv_free_device_list(devices);
    return mtu;
  }

  std::optional<Dcb> dcb(const std::string& netdev) override {
    if (netdev.size() >= IFNAMSIZ) return std::nullopt;
    netlink::Message message(RTM_GETDCB, 0);
    static_cast<dcbmsg*>(mnl_nlmsg_put_extra_header(message.header(), sizeof(dcbmsg)))->cmd = DCB_CMD_IEEE_GET;
    mnl_attr_put_strz(message.header(), DCB_ATTR_IFNAME, netdev.c_str());
    std::optional<Dcb> settings;
    message.send(NETLINK_ROUTE, [&](netlink::Bytes reply) {
      if (reply.size() > sizeof(dcbmsg)) settings = decode_dcb(reply.subspan(sizeof(dcbmsg)));
    });
    return settings;
  }

  std::optional<Counters> ethtool_statistics(const std::string& netdev) override {
    return read_ethtool_statistics(netdev);
  }

  std::optional<std::vector<HealthReporter>> health_reporters(const std::string& bus,
                                                              const std::string& device) override {
    return read_health_reporters(bus, device);
  }

  std::optional<std::vector<InterfaceAddress>> ipv4_addresses() override { return read_ipv4_addresses(); }

 private:
  // Devices are addressed by an index that changes when a driver is reloaded, so each reply's name is checked.
  void ask_rdma(const std::string& device, unsigned command, std::optional<unsigned> port,
                const std::function<void(netlink::Bytes)>& on_reply) {
    for (const bool look_up : {false, true}) {
      const auto index = index_of(device, look_up);
      if (!index) continue;
      netlink::Message message(rdma_command(command), 0);
      mnl_attr_put_u32(message.header(), RDMA_NLDEV_ATTR_DEV_INDEX, *index);
      if (port) mnl_attr_put_u32(message.header(), RDMA_NLDEV_ATTR_PORT_INDEX, *port);
      bool answered = false;
      message.send(NETLINK_RDMA, [&](netlink::Bytes reply) {
        answered = netlink::find(reply, RDMA_NLDEV_ATTR_DEV_NAME).text() == device;
        if (answered) on_reply(reply);
      });
      if (answered) return;
    }
  }

  std::optional<std::uint32_t> index_of(const std::string& device, bool look_up) {
    std::map<std::string, std::uint32_t> found;
    if (look_up) {
      netlink::Message(rdma_command(RDMA_NLDEV_CMD_GET), NLM_F_DUMP).send(NETLINK_RDMA, [&](netlink::Bytes reply) {
        if (const auto index = netlink::find(reply, RDMA_NLDEV_ATTR_DEV_INDEX).as<std::uint32_t>()) {
          found[netlink::find(reply, RDMA_NLDEV_ATTR_DEV_NAME).text()] = *index;
        }
      });
    }
    const std::scoped_lock lock(mutex_);
    if (look_up) indexes_ = std::move(found);
    const auto entry = indexes_.find(device);
    return entry != indexes_.end() ? std::optional(entry->second) : std::nullopt;
  }

  std::mutex mutex_;
  std::map<std::string, std::uint32_t> indexes_;
};

}  // namespace

std::shared_ptr<Kernel> real_kernel() { return std::make_shared<RealKernel>(); }

}  // namespace ibx::host
