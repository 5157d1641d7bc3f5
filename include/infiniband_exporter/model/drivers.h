#pragma once

#include <span>

#include "infiniband_exporter/model/finding.h"
#include "infiniband_exporter/model/host.h"

// What is known of each driver. Each has a file in src/model/drivers/, which names its sources in Linux 6.12.
namespace ibx::host {

enum class Meaning : std::uint8_t {
  bytes_sent,
  bytes_received,
  packets_sent,
  packets_received,
  requests,               // RDMA operations: a sign of use where there is no other.
  sequence_errors,        // A gap that the other end or we noticed. So the peer is alive, and the path loses packets.
  retransmissions,        // From loss, or from a peer that has died.
  timeouts,               // The same.
  abandoned,              // A connection was given up, as when its peer has died.
  drops,                  // The adapter dropped or held back traffic, which an application can cause too.
  ignored_notifications,  // Of congestion.
  sent_notifications,
  handled_notifications,
  ecn_marks,
  link_downs,
};

struct DriverCounter {
  std::string_view name;  // In hw_counters/.
  Meaning meaning;
  bool is_preferred = false;  // Where the driver has it, the others of its meaning count more than RDMA.
};

struct KernelMessage {
  std::string_view words;
  KernelEvent event;
  std::string_view also{};  // The line must hold this too.
};

// One of devlink's health reporters. Its fault ends when the reporter has recovered.
struct ReporterRule {
  std::string_view name;
  Severity severity = Severity::warning;
  bool never_recovers = false;  // Its state can then be months old, and only a new error counts.
};

// Of an ethtool statistic. In the name, % stands for "rx" or "tx", and # for a priority.
using StatisticPattern = std::pair<std::string_view, Statistic>;

struct Driver {
  std::vector<std::string_view> names{};  // As a PCI function's driver, and at the start of a kernel line.
  std::vector<KernelMessage> messages{};  // The first that fits a line decides.
  std::vector<ReporterRule> reporters{};
  std::vector<DriverCounter> counters{};
  std::vector<StatisticPattern> statistics{};
  std::string_view fatal_counter{};         // Of the device's own hw_counters/. Above 0, the adapter is dead.
  std::string_view rdma_only_models{};      // How the PCI models start that have no other use than RDMA.
  bool counts_global_pause_if_off = false;  // Elsewhere that statistic shows that global pause is on.
  bool fills_interface_crc_errors = true;
};

std::span<const Driver> all_drivers();

// A driver that is not known has empty lists.
const Driver& driver_named(std::string_view name);

// Those of all drivers, each name once. They go by name, since not every device shows its driver.
std::span<const DriverCounter> driver_counters();

namespace drivers {
Driver mlx5();
Driver mlx4();
Driver bnxt();
Driver intel();
Driver ionic();
Driver efa();
Driver erdma();
Driver hfi1();
Driver others();
}  // namespace drivers

}  // namespace ibx::host
