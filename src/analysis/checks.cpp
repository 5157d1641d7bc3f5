#include "infiniband_exporter/analysis/checks.h"

#include <algorithm>

namespace ibx::analysis {
namespace checks {
namespace {

using enum Severity;

constexpr std::string_view kNoCounters = "no counters were read";
constexpr std::string_view kNoRegisters = "no device has told that";
constexpr std::string_view kNoState = "no port tells its state";
constexpr std::string_view kNoRoce = "no active RoCE port is in use";

// clang-format off
constexpr auto kTable = std::to_array<Check>({
  {"sm_missing", critical, critical, Need::managers, sm_missing, ""},
  {"sm_multiple_masters", critical, critical, Need::managers, sm_multiple_masters, ""},
  {"sm_no_standby", info, info, Need::managers, sm_no_standby, ""},
  {"duplicate_address", critical, critical, Need::whole_topology, duplicate_address, ""},
  {"counters_unreachable", critical, critical, Need::topology, counters_unreachable, "no switch has answered"},
  {"device_unresponsive", warning, critical, Need::topology, device_unresponsive, "no device was asked"},
  {"switch_hardware", warning, critical, Need::hardware, switch_hardware, kNoRegisters},
  {"link_down", info, warning, Need::past, link_down, ""},
  {"link_flapping", warning, warning, Need::links, link_flapping, kNoCounters},
  {"link_errors", warning, warning, Need::links, link_errors, kNoCounters},
  {"link_ber", warning, warning, Need::phy, link_ber, kNoRegisters},
  {"cable_alarm", warning, warning, Need::cable, cable_alarm, kNoRegisters},
  {"link_degraded", warning, warning, Need::links, link_degraded, "no data port tells its rate"},
  {"link_congested", info, warning, Need::links, link_congested, kNoCounters},
  {"counter_saturated", info, warning, Need::links, counter_saturated, kNoCounters},
  {"link_missing", warning, warning, Need::expected_topology, link_missing, ""},
  {"link_miswired", warning, warning, Need::expected_topology, link_miswired, ""},
  {"link_unexpected", info, info, Need::expected_topology, link_unexpected, ""},
  {"ports_missing", critical, critical, Need::expectation, ports_missing, "some adapters were not read"},
  {"adapter_missing", critical, critical, Need::host, adapter_missing, ""},
  {"adapter_unusable", critical, critical, Need::host, adapter_unusable, ""},
  {"port_initializing", critical, critical, Need::host, port_initializing, kNoState},
  {"port_down", critical, critical, Need::host, port_down, kNoState},
  {"pcie_degraded", info, warning, Need::host, pcie_degraded, "no adapter with a data port tells its PCIe link"},
  {"bond_degraded", info, warning, Need::host, bond_degraded, "no port is on a bond"},
  {"roce_pfc_off", info, warning, Need::host, roce_pfc_off, kNoRoce},
  {"roce_ecn_off", warning, warning, Need::host, roce_ecn_off, kNoRoce},
  {"roce_no_v2_gid", warning, warning, Need::host, roce_no_v2_gid, kNoRoce},
  {"roce_mtu", info, warning, Need::host, roce_mtu, kNoRoce},
  {"roce_retransmitting", info, warning, Need::host, roce_retransmitting, kNoRoce},
  {"roce_pause_storm", info, warning, Need::host, roce_pause_storm, kNoRoce},
});
// clang-format on

}  // namespace
}  // namespace checks

std::span<const Check> all_checks() { return checks::kTable; }

const Check* find_check(std::string_view name) {
  const auto* found = std::ranges::find(checks::kTable, name, &Check::name);
  return found != checks::kTable.end() ? found : nullptr;
}

}  // namespace ibx::analysis
