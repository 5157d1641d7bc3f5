#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

// The network interfaces on this host's ports: bonds and IPoIB.
namespace ibx::analysis::checks {
namespace {

// Only the ports of one card can become one RDMA device. Otherwise each has the bond's address, and the switch may
// send a connection's packets to the other.
void judge_split_bond(const CheckContext& context, const LocalEnd& end, CheckResult& result) {
  std::vector<std::string> devices;
  bool carries_rdma = false;
  for (const LocalEnd& other : context.local_ports) {
    if (!other.port.bond || other.port.bond->name != end.port.bond->name || !other.record.is_needed) continue;
    if (std::ranges::count(devices, other.device.name) == 0) devices.push_back(other.device.name);
    carries_rdma = carries_rdma || other.record.has_carried_rdma;
  }
  if (devices.size() < 2 || devices.front() != end.device.name) return;
  result.fault(end.place(),
               fmt::format("the LACP bond {} spans {}, so RDMA packets can arrive at the wrong adapter",
                           end.port.bond->name, join(devices, " and ")),
               carries_rdma ? Severity::warning : Severity::info);
}

}  // namespace

void bond_degraded(const CheckContext& context, CheckResult& result) {
  std::set<std::pair<std::string, bool>> judged;  // Several devices can be on one bond.
  for (const LocalEnd& end : context.local_ports) {
    if (end.port.state) result.end(end.place().key(), EndReason::repaired);
    if (!end.port.bond) continue;
    result.judged();
    const host::Bond& bond = *end.port.bond;
    if (bond.uses_lacp()) judge_split_bond(context, end, result);
    const Severity severity = end.record.is_needed ? Severity::warning : Severity::info;
    const bool is_first = judged.emplace(bond.name, end.record.is_needed).second;
    for (const host::BondMember& member : bond.members) {
      const Place place = end.place(member.netdev);
      if (member.link_up) result.examined(place.key());
      if (!is_first) continue;
      if (member.link_up == false) {
        const std::string reason = context.world.describe_down_reason(place, Time::max());
        result.fault(place, fmt::format("this member of {} is down{}{}", bond.name, reason.empty() ? "" : ": ", reason),
                     severity);
      } else if (bond.uses_lacp() && member.active == false) {
        result.fault(place, fmt::format("this member of {} is up, but outside its LACP aggregator", bond.name),
                     severity);
      }
    }
  }
}

void ipoib_down(const CheckContext& context, CheckResult& result) {
  for (const LocalEnd& end : context.local_ports) {
    if (!end.port.state) continue;
    if (end.port.state != host::Port::kActive) result.end(end.place().key(), EndReason::superseded);
    if (end.port.state != host::Port::kActive || !end.record.is_needed) continue;
    std::vector<std::string> names;
    bool is_read = true;
    for (const host::IpoibInterface& interface : end.port.ipoib) {
      if (interface.is_switched_on == false) continue;
      is_read = is_read && interface.has_carrier.has_value();
      if (interface.has_carrier) result.judged();
      const bool has_address =
          std::ranges::count(end.port.addresses, interface.netdev, &host::InterfaceAddress::netdev) > 0;
      if (interface.has_carrier == false && (interface.had_carrier || has_address)) names.push_back(interface.netdev);
    }
    if (is_read) result.end(end.place().key(), EndReason::repaired);
    if (!names.empty())
      result.fault(end.place(), fmt::format("is active, but IPoIB has no carrier on {}", join_some(names)));
  }
}

}  // namespace ibx::analysis::checks
