#pragma once

#include <optional>
#include <span>
#include <string>

#include "infiniband_exporter/formats/module_memory.h"
#include "infiniband_exporter/model/host.h"

namespace ibx::host {

// What the kernel reports outside sysfs. Nothing here needs privilege, and nothing changes a setting. Thread-safe.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual std::optional<Counters> rdma_resources(const std::string& device) = 0;
  virtual std::optional<Counters> rdma_counters(const std::string& device, unsigned port) = 0;
  virtual std::optional<Mtu> rdma_mtu(const std::string& device, unsigned port) = 0;
  virtual std::optional<Dcb> dcb(const std::string& netdev) = 0;
  virtual std::optional<Counters> ethtool_statistics(const std::string& netdev) = 0;
  // None if there is no such devlink device. It can hang while the driver recovers.
  virtual std::optional<std::vector<HealthReporter>> health_reporters(const std::string& bus,
                                                                      const std::string& device) = 0;
  // Without their VRF and their settings of ARP, which are in files.
  virtual std::optional<std::vector<InterfaceAddress>> ipv4_addresses() = 0;
};

std::shared_ptr<Kernel> real_kernel();

// The attributes of a reply to DCB_CMD_IEEE_GET.
std::optional<Dcb> decode_dcb(std::span<const std::uint8_t> attributes);

std::optional<Counters> read_ethtool_statistics(const std::string& netdev);
std::optional<std::vector<HealthReporter>> read_health_reporters(const std::string& bus, const std::string& device);
std::optional<std::vector<InterfaceAddress>> read_ipv4_addresses();

// These three ask ethtool's netlink. An error is `unavailable` if the driver cannot report it, or we may not ask.
Result<PortModule> read_ethernet_module(const std::string& netdev);  // It needs CAP_NET_ADMIN.
// `bits` is how many the link would have received since the boot, for a driver that does not count them.
Result<PortPhy> read_ethernet_phy(const std::string& netdev, std::optional<std::uint64_t> bits);
std::string read_down_reason(const std::string& netdev);

// Picks what matters for RoCE out of the statistics of mlx5, mlx4, bnxt or ice.
Statistics normalise_statistics(const Counters& ethtool);

}  // namespace ibx::host
