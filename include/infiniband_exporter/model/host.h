#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/base/time.h"
#include "infiniband_exporter/model/adapter_health.h"
#include "infiniband_exporter/model/link.h"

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
  std::optional<bool> is_switched_on{};
  std::optional<bool> has_carrier{};  // Only while it is switched on.
  bool had_carrier = false;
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
  std::string_view direction{};        // "rx" or "tx", where both exist.
  std::optional<unsigned> priority{};  // None for a pause: it stops them all.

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

// An Ethernet interface with a cable of its own: the port's, or a member of its bond.
struct Wire {
  std::string netdev;
  std::optional<std::uint64_t> carrier_gains{};
  std::optional<std::uint64_t> carrier_losses{};
  std::optional<std::uint64_t> crc_errors{};
  std::string down_reason{};  // In words. Empty while it has a link, or if the driver does not report it.
};

// What a port is for. The values are stored.
enum class Role : std::uint8_t { spare, data, virtual_port, management };

inline std::string_view to_string(Role role) {
  constexpr std::array<std::string_view, 4> kNames{"spare", "data", "virtual", "management"};
  return kNames.at(static_cast<std::size_t>(role));
}

std::string format_rate(double bytes_per_second);      // "400G"
Result<double> parse_rate(std::string_view gigabits);  // "400", "400G" or "400 Gb/s", in bytes a second.

// "0000:05:00" for the PCI function "0000:05:00.1"; empty for any other name.
std::string_view slot_of(std::string_view address);

struct Port {
  static constexpr std::uint64_t kDown = 1;
  static constexpr std::uint64_t kInitializing = 2;
  static constexpr std::uint64_t kArmed = 3;
  static constexpr std::uint64_t kActive = 4;
  static constexpr std::uint64_t kLinkUp = 5;  // A physical state.

  bool is_ethernet() const { return link_layer == "Ethernet"; }
  bool has_routable_gid() const;
  LinkRate infiniband_rate() const;
  std::optional<double> usable_bytes_per_second() const;  // On a bond, of its active members together.
  bool has_down_member(const std::string& name) const;
  // The port's cables: the members of its bond by their names, or else its only one, which is called "".
  std::vector<std::string> cable_names() const;
  std::optional<double> bytes_per_second_of(const std::string& cable) const;
  const Wire* wire_of(const std::string& cable) const;  // Null on InfiniBand.
  bool has_link_on(const std::string& cable) const { return state > kDown && !has_down_member(cable); }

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
  std::vector<Wire> wires{};
  std::optional<std::uint64_t> lanes{};
  bool is_representor = false;   // In switchdev mode: it stands for a virtual function.
  bool is_unused_plane = false;  // Of an adapter with several planes: one of the ports that are down by design.
  std::vector<InterfaceAddress> addresses{};
  bool is_bonds_backup = false;  // Its interface stands by in an active-backup bond, whose address is at another port.
};

struct PcieLink {
  std::optional<double> transfers_per_second{};
  std::optional<std::uint64_t> lanes{};

  bool operator==(const PcieLink&) const = default;
};

struct PcieBridge {
  std::string address;
  PcieLink current{};
  PcieLink maximum{};
  PcieErrors errors{};
};

// A network function on the PCI bus that shows no RDMA device.
struct BareFunction {
  std::string address;
  std::string model{};
  std::string driver{};
  bool is_infiniband = false;
  bool is_virtual = false;
  bool is_given_away = false;  // To a guest, a container or a driver in user space.
  bool is_given_to_guest = false;
};

struct Device {
  std::string kind() const;  // The same for adapters of one model.
  std::string card() const;  // The same for the functions of one adapter.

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
  std::string pci_model{};
  std::vector<PcieBridge> bridges{};  // From the adapter up to the root.
  bool is_in_guest = false;           // A virtual function whose physical one is out of sight.
  bool serves_virtual_functions = false;
  bool manages_nvswitches = false;
  PcieErrors pcie_errors{};
  std::optional<std::vector<HealthReporter>> reporters{};
  std::optional<GpuPath> gpu_path{};  // Set if it shares a PCIe switch with a GPU.
};

inline constexpr std::string_view kAllDevices = "all of them";  // In `late`, when not even their names were read.

struct HostReading {
  Time time{};
  Duration duration{};
  std::vector<std::shared_ptr<const Device>> devices{};
  std::vector<std::string> hanging{};  // Devices with a read that hangs. They are incomplete, or missing.
  std::vector<std::string> late{};     // Devices that the deadline, or a lack of descriptors, cut off.
  std::vector<BareFunction> bare_functions{};
  std::optional<std::set<std::string>> with_verbs{};  // The devices that applications can open.

  // False for a device that the flags leave out, whether it is there or not. It lives as long as its source.
  std::function<bool(const std::string&)> is_wanted = [](const std::string& /*device*/) { return true; };
  std::string boot_id{};
  // The error is `unavailable` where the log is not asked for, or was never ours to read.
  Result<std::shared_ptr<const KernelLog>> kernel_log = fail(Error::Cause::unavailable, "it is switched off");

  unsigned timeouts() const { return static_cast<unsigned>(hanging.size() + late.size()); }
};

}  // namespace ibx::host
