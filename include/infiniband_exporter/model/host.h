#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/base/time.h"

// What this host's RDMA devices say. An empty string or an empty optional is a value that could not be read.
namespace ibx::host {

using Counters = std::map<std::string, std::uint64_t, std::less<>>;  // By the kernel's name.

inline constexpr unsigned kPriorities = 8;

enum class GidType : std::uint8_t { unknown, ib, roce_v1, roce_v2, iwarp };

inline std::string_view to_string(GidType type) {
  constexpr std::array<std::string_view, 5> kNames{"", "ib", "roce_v1", "roce_v2", "iwarp"};
  return kNames.at(static_cast<std::size_t>(type));
}

struct Gid {
  unsigned index = 0;
  std::string address;
  GidType type = GidType::unknown;
  std::string netdev{};
};

struct Mtu {
  unsigned active = 0;
  unsigned maximum = 0;
};

struct IpoibInterface {
  std::string netdev;
  std::string mode;
  std::string pkey;
  std::optional<std::uint64_t> mtu;
};

struct BondMember {
  std::string netdev;
  std::optional<bool> link_up{};
  std::optional<bool> active{};  // It carries traffic.
  std::optional<double> bytes_per_second{};
  std::optional<std::uint64_t> link_failures{};
  std::optional<std::uint64_t> aggregator{};
  std::optional<std::uint64_t> actor_state{};
  std::optional<std::uint64_t> partner_state{};
};

struct Bond {
  std::string name;
  std::string mode{};
  std::string hash_policy{};
  std::vector<BondMember> members{};

  bool uses_lacp() const { return mode == "802.3ad"; }
  std::optional<double> bytes_per_second() const;  // Of the active members.
};

struct Ets {
  std::array<std::uint8_t, kPriorities> traffic_class{};  // By priority.
  std::array<std::uint8_t, kPriorities> algorithm{};      // By traffic class, as IEEE 802.1Qaz numbers them.
  std::array<std::uint8_t, kPriorities> percent{};        // By traffic class.
};

struct Dcb {
  std::optional<std::uint8_t> pfc{};  // One bit per priority.
  std::optional<Ets> ets{};
  std::map<unsigned, unsigned> dscp_priorities{};  // The adapter trusts DSCP exactly when there are any.
  std::optional<unsigned> roce_priority{};         // From an application entry for RoCE's port or Ethertype.
};

// Driver-neutral meanings of ethtool statistics.
enum class Statistic : std::uint8_t {
  pause_frames,
  pause_microseconds,
  bytes,
  packets,
  discards,
  buffer_discards,
  congestion_discards,
  ecn_marks,
  pause_storm_warnings,
  pause_storm_errors,
  crc_errors,
  symbol_errors,
  phy_discards,
  link_downs,
  fec_corrected_bits,
  fec_corrected_blocks,
  fec_uncorrectable_blocks,
};

struct StatisticKey {
  Statistic statistic;
  std::string_view direction{};  // "rx" or "tx", where both exist.
  std::optional<unsigned> priority{};

  auto operator<=>(const StatisticKey&) const = default;
};

using Statistics = std::map<StatisticKey, std::uint64_t>;
using ByPriority = std::array<std::optional<bool>, kPriorities>;

// An Ethernet port that carries RoCE: the RDMA port's own, or a member of its bond.
struct RoceLink {
  std::string netdev;
  std::optional<std::uint64_t> mtu{};
  std::optional<Dcb> dcb{};
  ByPriority ecn_notification{};
  ByPriority ecn_reaction{};
  Statistics statistics{};
};

struct RocePriority {
  unsigned value = 0;
  std::string_view source;
};

struct Roce {
  std::optional<std::uint64_t> traffic_class{};
  std::optional<std::uint64_t> default_tos{};
  GidType default_mode = GidType::unknown;
  std::optional<RocePriority> priority{};
  std::vector<RoceLink> links{};
};

struct Port {
  static constexpr std::uint64_t kDown = 1;
  static constexpr std::uint64_t kInitializing = 2;
  static constexpr std::uint64_t kActive = 4;

  unsigned number = 0;
  std::optional<std::uint64_t> state{};
  std::optional<std::uint64_t> physical_state{};
  std::optional<double> bytes_per_second{};
  std::string link_layer{};
  bool is_roce = false;
  std::optional<std::uint64_t> lid{};
  std::optional<std::uint64_t> sm_lid{};
  std::optional<std::uint64_t> guid{};
  std::string netdev{};
  std::optional<std::uint64_t> netdev_mtu{};
  std::optional<Mtu> mtu{};
  Counters counters{};
  Counters legacy_counters{};
  Counters hw_counters{};
  std::vector<Gid> gids{};
  std::map<unsigned, std::string> pkeys{};
  std::vector<IpoibInterface> ipoib{};
  std::optional<Bond> bond{};
  std::optional<Roce> roce{};
};

struct PcieLink {
  std::optional<double> transfers_per_second{};
  std::optional<std::uint64_t> lanes{};
};

struct Device {
  std::string name;
  std::string board_id{};
  std::string firmware{};
  std::string hca_type{};
  std::string node_guid{};
  std::string driver{};
  std::string driver_version{};
  std::string pci_address{};
  PcieLink pcie{};
  PcieLink pcie_maximum{};
  std::optional<std::uint64_t> numa_node{};
  std::optional<bool> is_virtual_function{};
  std::map<std::string, double> celsius{};  // By sensor.
  Counters resources{};                     // "qp", "cq", "mr" and so on.
  Counters hw_counters{};
  std::vector<Port> ports{};
  Time time{};  // When it was read.
};

struct HostReading {
  Time time{};
  Duration duration{};
  std::vector<std::shared_ptr<const Device>> devices{};
  std::vector<std::string> hanging{};  // Devices with a read that hangs. They are incomplete, or missing.
  std::vector<std::string> late{};     // Devices that the deadline cut off.

  unsigned timeouts() const { return static_cast<unsigned>(hanging.size() + late.size()); }
};

}  // namespace ibx::host
