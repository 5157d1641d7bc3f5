#include "infiniband_exporter/diagnosis/finding.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace ibx::diagnosis {

using enum Severity;

// clang-format off
constexpr std::array<CheckSpec, 24> kChecks{{
  {Check::sm_missing, "sm_missing", critical, critical,
   "Start the subnet manager. Until one is master, new links stay down and nothing routes around a failure."},
  {Check::sm_multiple_masters, "sm_multiple_masters", critical, critical,
   "Stop all but one, then give them the same SM_Key so that they can agree."},
  {Check::sm_no_standby, "sm_no_standby", info, info,
   "Run a second subnet manager, with a lower priority, on another machine."},
  {Check::duplicate_address, "duplicate_address", critical, critical,
   "For a LID, look for a second subnet manager or a stale guid2lid file. For a GUID, burn a unique one."},
  {Check::device_unresponsive, "device_unresponsive", warning, critical,
   "Check its power and its console. Reboot the switch, or the host and its driver, if it is hung."},
  {Check::link_down, "link_down", info, warning,
   "Check that the far end is powered, then reseat the cable at both ends, then replace it."},
  {Check::link_flapping, "link_flapping", warning, warning,
   "Disable the port so that routing settles, then reseat or replace the cable."},
  {Check::link_errors, "link_errors", warning, warning,
   "Clean and reseat the cable at both ends. If the errors go on, replace it."},
  {Check::link_degraded, "link_degraded", warning, warning,
   "Reset the port so that it trains again. If it stays slow, reseat or replace the cable."},
  {Check::link_congested, "link_congested", info, warning,
   "Follow the waiting ports downstream to the slow receiver, and check the routing and job placement."},
  {Check::counter_saturated, "counter_saturated", info, warning,
   "Note the value, then reset the port's counters (perfquery -R) to see whether it still rises."},
  {Check::link_missing, "link_missing", warning, warning,
   "Plug the cable in, or save the topology again if it was removed on purpose."},
  {Check::link_miswired, "link_miswired", warning, warning,
   "Move the cable to the expected port, or save the topology again if the change was meant."},
  {Check::link_unexpected, "link_unexpected", info, info,
   "Save the topology again if the cable belongs there."},
  {Check::port_initializing, "port_initializing", critical, critical,
   "Check that a subnet manager runs on this fabric, and look for this port in its log."},
  {Check::port_down, "port_down", critical, critical,
   "Check the cable and the switch port, and look for a driver error in the kernel log."},
  {Check::pcie_degraded, "pcie_degraded", warning, warning,
   "Reseat the adapter, and check that its slot and the firmware settings allow the full link."},
  {Check::bond_degraded, "bond_degraded", warning, warning,
   "Check the member's cable, and that its switch port is in the same LACP group as the others."},
  {Check::roce_pfc_off, "roce_pfc_off", warning, warning,
   "Turn PFC on for RoCE's priority, on the host and the switch. On a lossy network, ignore this check."},
  {Check::roce_ecn_off, "roce_ecn_off", warning, warning,
   "Turn ECN on for RoCE's priority, both as notification point and as reaction point."},
  {Check::roce_no_v2_gid, "roce_no_v2_gid", warning, warning,
   "Give the interface an IP address, and make RoCE v2 the default mode."},
  {Check::roce_mtu, "roce_mtu", info, warning,
   "Set an MTU of 4200 or more on the interface, on all bond members and on the switches."},
  {Check::roce_retransmitting, "roce_retransmitting", warning, warning,
   "Look for drops on the path: compare PFC, ECN, DSCP and MTU on the hosts and switches."},
  {Check::roce_pause_storm, "roce_pause_storm", warning, warning,
   "Find the receiver that cannot keep up: this host if it sends the pauses, else one beyond the switch."},
}};
// clang-format on

static_assert(std::ranges::all_of(kChecks, [](const CheckSpec& spec) {
  return &spec == &kChecks[static_cast<std::size_t>(spec.check)];
}));

std::string_view to_string(Severity severity) {
  constexpr std::array<std::string_view, 3> kNames{"info", "warning", "critical"};
  return kNames.at(static_cast<std::size_t>(severity));
}

const CheckSpec& spec_of(Check check) { return kChecks.at(static_cast<std::size_t>(check)); }

std::optional<Check> parse_check(std::string_view name) {
  const auto* found = std::ranges::find(kChecks, name, &CheckSpec::name);
  return found != kChecks.end() ? std::optional(found->check) : std::nullopt;
}

std::string Place::describe() const {
  std::string text = !device.empty() ? device : !name.empty() ? name : !guid.empty() ? guid : "the fabric";
  if (port) text += fmt::format(" port {}", *port);
  if (!peer.empty()) text += " to " + peer;
  if (!netdev.empty()) text += fmt::format(" ({})", netdev);
  return text;
}

void Report::add(Check check, Place place, std::string evidence) {
  add(check, spec_of(check).highest, std::move(place), std::move(evidence));
}

void Report::add(Check check, Severity severity, Place place, std::string evidence) {
  ran.insert(check);
  findings.push_back({check, severity, std::move(place), std::move(evidence)});
}

void Report::skip(std::initializer_list<Check> checks, const std::string& reason) {
  for (const Check check : checks) skipped.try_emplace(check, reason);
}

void Report::finish(const std::set<Check>& ignored) {
  for (const Check check : ignored) {
    ran.erase(check);
    skipped[check] = "named by --findings.ignore";
  }
  for (const Check check : ran) skipped.erase(check);
  std::ranges::sort(findings, [](const Finding& a, const Finding& b) {
    return std::tie(b.severity, a.check, a.place.name, a.place, a.evidence) <
           std::tie(a.severity, b.check, b.place.name, b.place, b.evidence);
  });
  std::set<std::pair<Check, Place>> seen;
  std::erase_if(findings, [&](const Finding& finding) {
    return ignored.contains(finding.check) || !seen.emplace(finding.check, finding.place).second;
  });
}

std::size_t Report::count(Severity severity) const {
  return std::ranges::count(findings, severity, &Finding::severity);
}

}  // namespace ibx::diagnosis
