#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/base/time.h"

// What the kernel reports about an adapter beyond the state of its ports.
namespace ibx::host {

// One of devlink's health reporters.
struct HealthReporter {
  std::string name;
  bool is_in_error = false;
  std::uint64_t errors = 0;
};

// What a line of the kernel log means. The values are stored.
enum class KernelEvent : std::uint8_t {
  fatal,
  recovered,
  loaded,  // The driver has set the adapter up anew.
  reset,
  degraded,
  module_error,
  module_plugged,
  transmit_timeout,
  low_power,
  harmless,
  command_timeout,
  late_completion,  // The firmware has answered a command after all.
};

inline std::string_view to_string(KernelEvent event) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"fatal", "recovered", "loaded", "reset", "degraded", "module_error", "module_plugged", "transmit_timeout",
       "low_power", "harmless", "command_timeout", "late_completion"});
  return kNames.at(static_cast<std::size_t>(event));
}

// The known lines of the kernel log, from its start. Each reading has them all, so one that is dropped loses none.
struct KernelLog {
  struct Line {
    std::uint64_t sequence = 0;
    Time time{};
  };
  struct Lines {
    std::vector<Line> latest{};
    std::string text{};  // Of the last one.
  };

  std::map<std::string, std::map<KernelEvent, Lines>, std::less<>> by_subject{};  // A PCI address or a device's name.
  std::optional<std::uint64_t> first_sequence{};  // Of the first record that was read, known or not.
  std::optional<Time> overflowed_at{};            // When the kernel last overwrote lines before we had read them.
};

// A PCI function's totals of Advanced Error Reporting.
inline constexpr std::array<std::string_view, 3> kPcieSeverities{"correctable", "nonfatal", "fatal"};
using PcieErrors = std::array<std::optional<std::uint64_t>, kPcieSeverities.size()>;

// The way between an adapter and the GPUs on its PCIe switch.
struct GpuPath {
  std::vector<std::string> gpus{};
  std::vector<std::string> redirecting{};  // The bridges whose ACS sends that traffic through the root.
  bool is_known = true;                    // False without the privilege to read a bridge's configuration.
  std::optional<bool> may_need_acs{};      // True in a guest, off x86, or with a GPU given to a guest.
  bool is_translated = false;              // By an IOMMU.
};

// An IPv4 address of an interface, and how that interface answers ARP.
struct InterfaceAddress {
  // Each is the value in force, from the interface's own setting and that of `all`.
  struct Arp {
    std::uint64_t ignore = 0;
    std::uint64_t announce = 0;
    std::uint64_t filter = 0;
    std::uint64_t reverse_path_filter = 0;
  };

  std::uint32_t mask() const { return prefix_length == 0 ? 0 : ~std::uint32_t{0} << (32 - prefix_length); }

  std::string netdev;
  std::uint32_t address = 0;  // In host byte order.
  unsigned prefix_length = 0;
  bool has_source_rule = false;
  std::string vrf{};
  std::optional<Arp> arp{};
};

}  // namespace ibx::host
