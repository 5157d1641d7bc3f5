#include "infiniband_exporter/analysis/checks/table.h"

#include <algorithm>
#include <unordered_map>

namespace ibx::analysis {
namespace checks {
namespace {

using enum Severity;
using enum Harm;
using enum Action;

constexpr std::string_view kNoCounters = "no counters were read";
constexpr std::string_view kNoRegisters = "no device has reported that";
constexpr std::string_view kNoRails = "too few similar hosts have adapters at several leaves";
constexpr std::string_view kNoTables = "some forwarding tables were not read";
constexpr std::string_view kNoState = "no port reports its state";

// clang-format off
constexpr auto kTable = std::to_array<Check>({
  {"sm_missing", critical, critical, Need::managers, sm_missing, "", subnet, none, {sm_multiple_masters, sm_no_standby, port_initializing}},
  {"sm_multiple_masters", critical, critical, Need::managers, sm_multiple_masters, "", subnet, none, {sm_no_standby}},
  {"sm_no_standby", info, info, Need::managers, sm_no_standby, "", subnet},
  {"duplicate_address", critical, critical, Need::whole_topology, duplicate_address, "", subnet},
  {"counters_unreachable", critical, critical, Need::topology, counters_unreachable, "no switch has answered", subnet},
  {"device_unresponsive", warning, critical, Need::topology, device_unresponsive, "no device was asked", place, none, {link_down}},
  {"route_broken", critical, critical, Need::routes, route_broken, kNoTables},
  {"switch_hardware", warning, critical, Need::hardware, switch_hardware, kNoRegisters},
  {"link_down", info, warning, Need::past, link_down, "", rail, reseat},
  {"link_flapping", warning, warning, Need::links, link_flapping, kNoCounters, place, replace, {link_down, link_errors, link_history}},
  {"link_errors", warning, warning, Need::links, link_errors, kNoCounters, place, reseat, {link_history}},
  {"link_ber", warning, warning, Need::phy, link_ber, kNoRegisters, place, reseat, {link_errors}},
  {"cable_alarm", warning, warning, Need::cable, cable_alarm, kNoRegisters, place, replace, {cable_fading}},
  {"cable_fading", warning, warning, Need::cable, cable_fading, "it takes four days of readings of the light", place, replace},
  {"link_degraded", warning, warning, Need::links, link_degraded, "no data port reports its rate", place, reseat},
  {"link_congested", info, warning, Need::links, link_congested, kNoCounters},
  {"counter_saturated", info, warning, Need::links, counter_saturated, kNoCounters},
  {"link_history", info, info, Need::topology, link_history, "too few similar links have counters"},
  {"link_missing", warning, warning, Need::expected_topology, link_missing, "", rail, none, {link_down}},
  {"link_miswired", warning, warning, Need::expected_topology, link_miswired, "", place, none, {link_down}},
  {"link_unexpected", info, info, Need::expected_topology, link_unexpected, "it needs an InfiniBand fabric"},
  {"rail_mismatch", warning, warning, Need::whole_topology, rail_mismatch, kNoRails, place, none, {link_unexpected}, true},
  {"rail_missing", warning, warning, Need::whole_topology, rail_missing, kNoRails},
  {"uplinks_missing", info, warning, Need::whole_topology, uplinks_missing, "too few switches are alike"},
  {"partition_mismatch", warning, warning, Need::partitions, partition_mismatch, "no adapter has reported its partitions"},
  {"credit_loop", warning, warning, Need::routes, credit_loop, kNoTables, subnet},
  {"routes_uneven", info, info, Need::routes, routes_uneven, "some routes are broken, or were not read"},
  {"firmware_differs", info, info, Need::links, firmware_differs, "no device has reported its board and firmware"},
  {"ports_missing", critical, critical, Need::expectation, ports_missing, "some adapters were not read"},
  {"adapter_missing", critical, critical, Need::host, adapter_missing, ""},
  {"adapter_unusable", critical, critical, Need::host, adapter_unusable, ""},
  {"adapter_fault", warning, critical, Need::host, adapter_fault, "no adapter has a data port"},
  {"port_initializing", critical, critical, Need::host, port_initializing, kNoState},
  {"port_down", warning, critical, Need::host, port_down, kNoState},
  {"pcie_degraded", info, warning, Need::host, pcie_degraded, "no adapter with a data port reports its PCIe link"},
  {"pcie_errors", warning, critical, Need::host, pcie_errors, "no adapter with a data port reports its PCIe errors"},
  {"gpudirect_blocked", info, warning, Need::host, gpudirect_blocked, "no adapter shares a PCIe switch with a GPU"},
  {"arp_ambiguous", info, warning, Need::host, arp_ambiguous, "no data port has an IPv4 address"},
  {"bond_degraded", info, warning, Need::host, bond_degraded, "no port is on a bond"},
  {"ipoib_down", warning, warning, Need::host, ipoib_down, "no IPoIB interface is switched on"},
  {"roce_pfc_off", info, warning, Need::host, roce_pfc_off, kNoRoce},
  {"roce_ecn_off", info, warning, Need::host, roce_ecn_off, kNoRoce},
  {"roce_no_v2_gid", info, warning, Need::host, roce_no_v2_gid, kNoRoce},
  {"roce_identity", info, info, Need::host, roce_identity, kNoRoce},
  {"roce_mtu", info, warning, Need::host, roce_mtu, kNoRoce},
  {"roce_switch_mismatch", warning, warning, Need::neighbors, roce_switch_mismatch, "no switch announces its PFC or its largest frame"},
  {"roce_retransmitting", info, warning, Need::host, roce_retransmitting, kNoRoce},
  {"roce_pause_storm", info, warning, Need::host, roce_pause_storm, kNoRoce},
});
// clang-format on

}  // namespace
}  // namespace checks

std::span<const Check> all_checks() { return checks::kTable; }

const Check* find_check(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Check*> rows;
    for (const Check& check : checks::kTable) rows[check.name] = &check;
    return rows;
  }();
  const auto found = by_name.find(name);
  return found != by_name.end() ? found->second : nullptr;
}

const Check& check_of(Rule* rule) { return *std::ranges::find(checks::kTable, rule, &Check::rule); }

std::string_view to_string(Skip::Code code) {
  constexpr std::array<std::string_view, 5> kNames{"switched_off", "no_fabric", "unread", "one_reading",
                                                   "nothing_to_judge"};
  return kNames.at(static_cast<std::size_t>(code));
}

std::string_view to_string(Action action) {
  constexpr std::array<std::string_view, 7> kNames{"", "plug", "move", "swap", "unplug", "reseat", "replace"};
  return kNames.at(static_cast<std::size_t>(action));
}

}  // namespace ibx::analysis
