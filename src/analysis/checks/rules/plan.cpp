#include <algorithm>

#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

// The fabric against its cabling plan.
namespace ibx::analysis::checks {
namespace {

using PlannedEnd = Cabling::PlannedEnd;

std::string name_with_port(const Cabling& cabling, PlannedEnd end) { return cabling.place_at(end).describe(); }

std::string label_of(const Cabling::Planned& cable) {
  return cable.row->label.empty() ? "" : fmt::format(" (label {})", cable.row->label);
}

bool owns(const CheckContext& context, PlannedEnd end) {
  return end.is_present && context.owns(context.topology().devices[end.device]);
}

// A table does not say what an absent device is. One with several cables on several ports is a switch.
std::set<std::uint32_t> find_absent_switches(const Cabling& cabling) {
  std::map<std::uint32_t, std::set<unsigned>> ports;
  std::set<std::uint32_t> switches;
  for (const Cabling::Planned* cable : cabling.unmet) {
    for (const PlannedEnd end : cable->ends) {
      if (end.is_present) continue;
      ports[end.device].insert(end.port);
      const bool has_many_ports = !cabling.world.cabling_plan->is_dump && ports[end.device].size() > 2;
      if (cabling.device_at(end).is_switch() || has_many_ports) switches.insert(end.device);
    }
  }
  return switches;
}

// For a finding at a planned port that is not found again. If the cable is still not as planned, the other check of
// the plan, or a finding about the switch, has taken it over.
void end_at_planned_ports(const CheckContext& context, CheckResult& result) {
  result.judged();
  if (result.standing.empty()) return;
  const Cabling& cabling = *context.cabling;
  const std::set<const Cabling::Planned*> unmet(cabling.unmet.begin(), cabling.unmet.end());
  std::set<Place::Key> planned;
  for (const Cabling::Planned& cable : context.world.plan_match->cables) {
    for (const PlannedEnd end : cable.ends) {
      if (!end.is_present) continue;
      const Place::Key key = *planned.insert({cabling.device_at(end).guid, end.port}).first;
      const bool is_unclear = cabling.is_up(end) && !cabling.peer_of(end);  // Its peer is silent, or its state unknown.
      if (!is_unclear) result.end(key, unmet.contains(&cable) ? EndReason::superseded : EndReason::repaired);
    }
  }
  for (const auto& [key, finding] : result.standing) {
    if (context.topology().find(key.guid) && !planned.contains(key)) result.end(key, EndReason::retired);
  }
}

}  // namespace

void link_miswired(const CheckContext& context, CheckResult& result) {
  own_links_miswired(context, result);
  if (!context.cabling) return;
  const Cabling& cabling = *context.cabling;
  end_at_planned_ports(context, result);
  for (const Cabling::Planned* cable : cabling.unmet) {
    const auto [near, far] = cable->ends;
    const auto add_found = [&](PlannedEnd end, PlannedEnd expected) {
      const PlannedEnd found = *cabling.peer_of(end);
      if (owns(context, end))
        result.fault(cabling.place_at(end, found),
                     fmt::format("expected {}, found {}{}", name_with_port(cabling, expected),
                                 name_with_port(cabling, found), label_of(*cable)));
    };
    if (cabling.peer_of(near)) {
      add_found(near, far);
    } else if (cabling.peer_of(far) && (cabling.device_at(far).is_switch() || !near.is_present)) {
      add_found(far, near);
    } else if (cabling.peer_of(far) && owns(context, near)) {
      result.fault(cabling.place_at(near, far),
                   fmt::format("the port is down, and {} is plugged into {}{}", cabling.device_at(far).display_name(),
                               name_with_port(cabling, *cabling.peer_of(far)), label_of(*cable)));
    }
  }
}

void link_missing(const CheckContext& context, CheckResult& result) {
  own_links_missing(context, result);
  if (!context.cabling) return;
  const Cabling& cabling = *context.cabling;
  end_at_planned_ports(context, result);
  const std::set<std::uint32_t> absent_switches = find_absent_switches(cabling);
  std::set<std::uint32_t> reported;
  for (const Cabling::Planned* cable : cabling.unmet) {
    auto [near, far] = cable->ends;
    if (!near.is_present) std::swap(near, far);
    const bool is_stale_end = far.is_present && !cabling.device_at(far).is_switch() && !cabling.peer_of(far);
    if (!near.is_present || cabling.is_up(near) || (cabling.is_up(far) && !is_stale_end)) continue;
    std::string evidence = fmt::format("expected a cable from {} to {}{}, and there is no link",
                                       name_with_port(cabling, near), name_with_port(cabling, far), label_of(*cable));
    if (!far.is_present && absent_switches.contains(far.device)) {
      // A whole switch is one finding, and none if it is already reported as unresponsive.
      const LostLink* lost = context.world.departures->find_link(cabling.device_at(near).guid, near.port);
      if (!reported.insert(far.device).second || (lost != nullptr && context.lost_switches.contains(lost->peer.guid)))
        continue;
      evidence = "the whole switch is missing from the fabric";
    }
    Place place = cabling.place_at(near, far);
    place.peer_is_switch = place.peer_is_switch || (!far.is_present && absent_switches.contains(far.device));
    if (owns(context, near)) result.fault(std::move(place), std::move(evidence));
  }
}

void link_unexpected(const CheckContext& context, CheckResult& result) {
  if (!context.cabling) return;
  result.examined_everywhere();
  for (const Edge& link : context.cabling->unexpected) {
    if (context.owns(*link.near.device)) result.fault(place_of(link), "the expected topology has no cable here");
  }
  for (const auto& [index, name] : context.world.plan_match->stand_ins) {
    const Device& device = context.topology().devices[index];
    if (context.owns(device))
      result.fault(place_of(device), fmt::format("is cabled as the plan's {}; give it that name", name));
  }
}

}  // namespace ibx::analysis::checks
