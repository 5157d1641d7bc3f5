#include <fmt/format.h>

#include "infiniband_exporter/analysis/checks/roce_links.h"
#include "infiniband_exporter/analysis/layout/own_plan.h"
#include "infiniband_exporter/base/text.h"

// This host's Ethernet ports against what their switches announce.
namespace ibx::analysis::checks {
namespace {

std::string describe_priorities(unsigned bits) {
  std::vector<unsigned> priorities;
  for (unsigned priority = 0; priority < host::kPriorities; ++priority) {
    if ((bits >> priority & 1U) != 0) priorities.push_back(priority);
  }
  return priorities.empty()
             ? "no priority"
             : fmt::format("{} {}", priorities.size() > 1 ? "priorities" : "priority", fmt::join(priorities, ", "));
}

std::string describe_planned(const PlannedNeighbor& planned) {
  return fmt::format("{}{}{}", planned.name, planned.port.empty() ? "" : " port " + planned.port,
                     planned.label.empty() ? "" : fmt::format(" (label {})", planned.label));
}

// Calls `judge` for each planned cable. The findings at other cables of this host have lost their row.
template <class Judge>
void for_each_planned_neighbor(const CheckContext& context, CheckResult& result, Judge judge) {
  std::set<Place::Key> keys;
  for (const PlannedNeighbor& planned : planned_neighbors(context.world)) {
    keys.insert(planned.link.key());
    judge(planned, planned.link);
  }
  if (!context.fabric.is_ready())
    result.skip = {.reason = keys.empty() ? "the plan has no cable of this host" : "no switch of the plan is heard"};
  for (const auto& [key, finding] : result.standing) {
    const state::AdapterRecord* adapter = context.world.host->find_adapter(key.device);
    if (adapter != nullptr && adapter->device && !keys.contains(key)) result.end(key, EndReason::retired);
  }
}

}  // namespace

void roce_switch_mismatch(const CheckContext& context, CheckResult& result) {
  for_each_roce_link(context, result, [&](const LocalEnd& end, const host::RoceLink& link) {
    const Place place = end.place(link.netdev);
    const state::LocalCableRecord* cable = context.world.host->find_cable(place);
    if (cable == nullptr) return;
    if (!cable->neighbor_is_current) {
      result.left_out.push_back("no switch is heard at " + place.describe());
      return;
    }
    const host::Neighbor& neighbor = *cable->neighbor;
    const auto pfc = link.dcb ? link.dcb->pfc : std::nullopt;
    if ((pfc && neighbor.pfc) || (link.mtu && neighbor.largest_frame)) result.examined(place.key());
    std::vector<std::string> faults;
    if (pfc && neighbor.pfc && *pfc != *neighbor.pfc)
      faults.push_back(fmt::format("PFC is on for {} here, and for {} at the switch", describe_priorities(*pfc),
                                   describe_priorities(*neighbor.pfc)));
    // Switches differ in which headers they count, so only a value below our MTU is surely wrong.
    if (link.mtu && neighbor.largest_frame && *neighbor.largest_frame < *link.mtu)
      faults.push_back(fmt::format("the MTU is {} here, and the switch takes frames of {} bytes at most", *link.mtu,
                                   *neighbor.largest_frame));
    if (!faults.empty()) result.fault(place, join(faults, "; "));
  });
  result.skip.reset();
}

void own_links_miswired(const CheckContext& context, CheckResult& result) {
  for_each_planned_neighbor(context, result, [&](const PlannedNeighbor& planned, const state::Link& link) {
    if (link.is_down()) result.end(link.key(), EndReason::superseded);
    if (!link.is_up() || !link.own().cable->neighbor_is_current) return;
    const host::Neighbor& heard = *link.own().cable->neighbor;
    const std::optional<bool> is_met = planned.is_met_by(heard);
    if (is_met.has_value()) result.examined(link.key());
    const std::string description = heard.local_description.value_or("");
    if (is_met == false)
      result.fault(link.place(), fmt::format("expected {}, found {} port {}{}", describe_planned(planned), heard.name,
                                             heard.port, description.empty() ? "" : fmt::format(" ({})", description)));
  });
}

// A port that the host relies on has port_down, or bond_degraded.
void own_links_missing(const CheckContext& context, CheckResult& result) {
  for_each_planned_neighbor(context, result, [&](const PlannedNeighbor& planned, const state::Link& link) {
    if (link.own().port->state) result.examined(link.key());
    Place place = link.place();
    place.peer = planned.name;
    place.peer_port_label = planned.port;
    place.peer_is_switch = true;
    if (link.is_down() && !link.own().record->is_needed)
      result.fault(place, fmt::format("expected a cable to {}, and there is no link", describe_planned(planned)));
  });
}

}  // namespace ibx::analysis::checks
