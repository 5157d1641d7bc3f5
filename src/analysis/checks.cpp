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
  {"sm_missing", critical, critical, Need::managers, sm_missing, "",
   "Start the subnet manager. Until one is master, new links stay down and nothing routes around a failure."},
  {"sm_multiple_masters", critical, critical, Need::managers, sm_multiple_masters, "",
   "Stop all but one, then give them the same SM_Key so that they can agree."},
  {"sm_no_standby", info, info, Need::managers, sm_no_standby, "",
   "Run a second subnet manager, with a lower priority, on another machine."},
  {"duplicate_address", critical, critical, Need::whole_topology, duplicate_address, "",
   "For a LID, look for a second subnet manager or a stale guid2lid file. For a GUID, burn a unique one."},
  {"counters_unreachable", critical, critical, Need::topology, counters_unreachable, "no switch has answered",
   "Make this host's port a full member of the default partition, and check the fabric's management keys."},
  {"device_unresponsive", warning, critical, Need::topology, device_unresponsive, "no device was asked",
   "Check its power and its console. Reboot the switch, or the host and its driver, if it is hung."},
  {"switch_hardware", warning, critical, Need::hardware, switch_hardware, kNoRegisters,
   "Check its power cords, its airflow and the room's cooling. Replace a failed fan or power supply; both swap while it runs."},
  {"link_down", info, warning, Need::past, link_down, "",
   "Check that the far end is powered, then reseat the cable at both ends, then replace it."},
  {"link_flapping", warning, warning, Need::links, link_flapping, kNoCounters,
   "Disable the port so that routing settles, then reseat or replace the cable."},
  {"link_errors", warning, warning, Need::links, link_errors, kNoCounters,
   "Clean and reseat the cable at both ends. If the errors go on, replace it."},
  {"link_ber", warning, warning, Need::phy, link_ber, kNoRegisters,
   "Clean and reseat the cable at both ends. If the ratio stays high, replace it before the link drops."},
  {"cable_alarm", warning, warning, Need::cable, cable_alarm, kNoRegisters,
   "For weak received light, clean the fibre's ends and look for a bend. For heat, check the airflow. Else replace the module."},
  {"link_degraded", warning, warning, Need::links, link_degraded, "no data port tells its rate",
   "Reset the port so that it trains again. If it stays slow, reseat or replace the cable."},
  {"link_congested", info, warning, Need::links, link_congested, kNoCounters,
   "Mend a slow link, or look at a slow host's PCIe and load. For many senders, check the routing and job placement."},
  {"counter_saturated", info, warning, Need::links, counter_saturated, kNoCounters,
   "Note the value, then reset the port's counters (perfquery -R) to see whether it still rises."},
  {"link_missing", warning, warning, Need::expected_topology, link_missing, "",
   "Plug the cable in, or change the plan if it was removed on purpose. `cables --work-list` lists the steps."},
  {"link_miswired", warning, warning, Need::expected_topology, link_miswired, "",
   "Move the cable to the expected port, or change the plan if that was meant. `cables --work-list` lists the steps."},
  {"link_unexpected", info, info, Need::expected_topology, link_unexpected, "",
   "Add it to the plan if it belongs there."},
  {"ports_missing", critical, critical, Need::expectation, ports_missing, "some adapters were not read",
   "Compare ibstat with a healthy node of this kind. The other findings name the ports that are known to have failed."},
  {"adapter_missing", critical, critical, Need::host, adapter_missing, "",
   "Look for its PCI address in the kernel log and in lspci. Power-cycle the host, then reseat or replace the adapter."},
  {"adapter_unusable", critical, critical, Need::host, adapter_unusable, "",
   "Load ib_uverbs, and look for a firmware or driver error in the kernel log. Then reload the driver."},
  {"port_initializing", critical, critical, Need::host, port_initializing, kNoState,
   "Check that a subnet manager runs on this fabric, and look for this port in its log."},
  {"port_down", critical, critical, Need::host, port_down, kNoState,
   "Check the cable and the switch port, and look for a driver error in the kernel log."},
  {"pcie_degraded", info, warning, Need::host, pcie_degraded, "no adapter with a data port tells its PCIe link",
   "Reseat the adapter, and check that its slot and the firmware settings allow the full link."},
  {"bond_degraded", info, warning, Need::host, bond_degraded, "no port is on a bond",
   "Check the member's cable, and that its switch port is in the same LACP group as the others."},
  {"roce_pfc_off", info, warning, Need::host, roce_pfc_off, kNoRoce,
   "Turn PFC on for RoCE's priority, on the host and the switch. On a lossy network, ignore this check."},
  {"roce_ecn_off", warning, warning, Need::host, roce_ecn_off, kNoRoce,
   "Turn ECN on for RoCE's priority, both as notification point and as reaction point."},
  {"roce_no_v2_gid", warning, warning, Need::host, roce_no_v2_gid, kNoRoce,
   "Give the interface an IP address, and make RoCE v2 the default mode."},
  {"roce_mtu", info, warning, Need::host, roce_mtu, kNoRoce,
   "Set an MTU of 4200 or more on the interface, on all bond members and on the switches."},
  {"roce_retransmitting", info, warning, Need::host, roce_retransmitting, kNoRoce,
   "Look for drops on the path: compare PFC, ECN, DSCP and MTU on the hosts and switches."},
  {"roce_pause_storm", info, warning, Need::host, roce_pause_storm, kNoRoce,
   "Find the receiver that cannot keep up: this host if it sends the pauses, else one beyond the switch."},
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
