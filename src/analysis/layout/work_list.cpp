#include "infiniband_exporter/analysis/layout/work_list.h"

#include <algorithm>

#include "infiniband_exporter/analysis/layout/cabling.h"
#include "infiniband_exporter/analysis/layout/own_plan.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/cable_planes.h"

namespace ibx::analysis {
namespace {

using Socket = Cabling::PlannedEnd;
using Planned = Cabling::Planned;

// Planned cables and wrong ones alternate along chains and rings of ports. A wrong cable that has one end in a port of
// a planned one becomes that by a single move, so each chain is walked in the direction that uses most of them.
class Recabling {
 public:
  explicit Recabling(const state::World& world) : cabling_(world) {
    for (const Planned* cable : cabling_.unmet) {
      for (const Socket end : cable->ends) {
        if (end.is_present) planned_at_[end] = cable;
      }
    }
  }

  std::vector<WorkItem> items() {
    for (const Planned* cable : cabling_.unmet) {
      if (!done_.contains(cable)) repair(chain_through(*cable));
    }
    return std::move(items_);
  }

 private:
  // A planned cable, as the chain passes it: a wrong cable may arrive at `entry`, and another leave from `exit`.
  struct Step {
    const Planned* cable;
    Socket entry;
    Socket exit;
  };

  std::optional<Step> step_after(const Step& step) const {
    const auto peer = cabling_.peer_of(step.exit);
    const auto found = peer ? planned_at_.find(*peer) : planned_at_.end();
    if (found == planned_at_.end()) return std::nullopt;
    const auto& ends = found->second->ends;
    return Step{found->second, *peer, ends[ends[0] == *peer ? 1 : 0]};
  }

  static std::vector<Step> reversed(std::vector<Step> chain) {
    std::ranges::reverse(chain);
    for (Step& step : chain) std::swap(step.entry, step.exit);
    return chain;
  }

  std::vector<Step> chain_through(const Planned& cable) {
    std::vector<Step> chain{{&cable, cable.ends[0], cable.ends[1]}};
    done_.insert(&cable);
    for (int direction = 0; direction < 2; ++direction) {
      for (auto next = step_after(chain.back()); next && done_.insert(next->cable).second; next = step_after(*next))
        chain.push_back(*next);
      chain = reversed(std::move(chain));
    }
    return chain;
  }

  // Each step keeps the cable at its entry. Fewest steps count first, then moves at switches, and within one.
  std::tuple<int, int, int> cost_of(const std::vector<Step>& chain) const {
    const bool has_leftover = cabling_.peer_of(chain.back().exit) && !step_after(chain.back());
    std::tuple<int, int, int> cost{has_leftover && !cabling_.peer_of(chain.front().entry) ? 1 : 0, 0, 0};
    for (const Step& step : chain) {
      const auto from = cabling_.peer_of(step.entry);
      std::get<1>(cost) += from && !cabling_.device_at(*from).is_switch() ? 1 : 0;
      std::get<2>(cost) += from && from->device != step.exit.device ? 1 : 0;
    }
    return cost;
  }

  void repair(std::vector<Step> chain) {
    if (auto other = reversed(chain); cost_of(other) < cost_of(chain)) chain = std::move(other);
    const bool is_ring = step_after(chain.back()).has_value();
    if (is_ring && chain.size() == 2) {
      const auto [first, second] =
          std::minmax(chain[0], chain[1], [](const Step& a, const Step& b) { return a.exit < b.exit; });
      add(Action::swap, first.exit, second.entry, second.exit, *second.cable,
          fmt::format("{} with {}: they should lead to {} and {}", name(first.exit), name(second.exit),
                      name(first.entry), name(second.entry)));
      return;
    }
    if (const auto leftover = cabling_.peer_of(chain.back().exit); leftover && !is_ring)
      add(Action::unplug, chain.back().exit, *leftover, std::nullopt, {},
          fmt::format("{}: its cable to {} is not planned", name(chain.back().exit), name(*leftover)));
    for (const Step& step : chain) repair(step);
  }

  void repair(const Step& step) {
    if (const auto from = cabling_.peer_of(step.entry)) {
      add(Action::move, *from, step.entry, step.exit, *step.cable,
          fmt::format("{} to {}{}: the cable from {}", name(*from), name(step.exit),
                      cabling_.peer_of(step.exit) ? ", once that is free" : "", name(step.entry)));
      return;
    }
    auto [near, far] = step.cable->ends;
    if (!near.is_present) std::swap(near, far);
    if (cabling_.is_up(near) && !cabling_.peer_of(near) && cabling_.device_at(near).is_switch())
      return;  // Its peer only ignores us.
    const LostLink* lost =
        near.is_present ? cabling_.world.departures->find_link(cabling_.device_at(near).guid, near.port) : nullptr;
    const bool was_there =
        lost != nullptr && (far.is_present ? lost->peer.guid == cabling_.device_at(far).guid
                                           : cabling_.world.departures->find_device(lost->peer.guid) != nullptr);
    add(was_there ? Action::reseat : Action::plug, near, far, std::nullopt, *step.cable,
        fmt::format("{} to {}{}", name(near), name(far), far.is_present ? "" : ", and check that it has power"));
  }

  std::string name(Socket end) const { return cabling_.place_at(end).brief(); }

  void add(Action action, Socket at, Socket fixed_end, std::optional<Socket> target, const Planned& cable,
           std::string summary) {
    items_.push_back({action, cabling_.place_at(at), cabling_.place_at(fixed_end),
                      target ? cabling_.place_at(*target) : Place{}, cable.row != nullptr ? cable.row->label : "",
                      action == Action::plug ? "" : cabling_.world.serial_number_at(cabling_.place_at(at, fixed_end)),
                      std::move(summary)});
  }

  const Cabling cabling_;
  std::map<Socket, const Planned*> planned_at_;
  std::set<const Planned*> done_;
  std::vector<WorkItem> items_;
};

// A counter of errors or link-downs that has reached its top shows a bad cable. One of discards does not.
bool has_stuck_errors(const state::World& world, const Place& place) {
  const state::LinkTable table = world.links();
  if (const auto link = place.is_in_a_host() ? std::nullopt : table.find(place.guid, place.port.value_or(0)))
    return link->errors_if_stuck().has_value();
  return std::ranges::any_of(
      table.off_fabric(), [&](const state::Link& link) { return link.key() == place.key() && link.errors_if_stuck(); });
}

Action action_for(const state::World& world, const Finding& finding) {
  // With a fabric, the steps for these come from its topology.
  if (finding.place.is_in_a_host() && (!world.topology || is_made_up(finding.place.guid))) {
    if (is_of(finding, checks::link_miswired) || is_of(finding, checks::rail_mismatch)) return Action::move;
    if (is_of(finding, checks::port_down)) return Action::reseat;
  }
  if (is_of(finding, checks::counter_saturated))
    return has_stuck_errors(world, finding.place) ? Action::reseat : Action::none;
  const bool is_of_one_cable = finding.place.port && finding.lost_host.empty();
  return is_of_one_cable ? check_of(finding).repair : Action::none;
}

// "Mellanox MFS1S00-H020V (20 m, optical)", as one of its ends last reported it. Empty if none has.
std::string describe_spare(const state::World& world, const Place& place) {
  for (const Place& end : {place.near_end(), place.far_end()}) {
    const state::ModuleRecord* module = world.find_module(end);
    if (module == nullptr || module->part_number.empty()) continue;
    return fmt::format("{} ({}{})", trim(module->vendor + " " + module->part_number),
                       module->meters ? fmt::format("{} m, ", *module->meters) : "", to_string(module->type));
  }
  return "";
}

// The step for an Ethernet cable at the wrong switch port. Its end in the host stays.
void aim_move(const state::World& world, const Finding& finding, WorkItem& item) {
  item.target = {.name = finding.belongs_at.first, .port_label = finding.belongs_at.second};
  for (const PlannedNeighbor& planned : planned_neighbors(world)) {
    if (planned.link.key() != finding.place.key()) continue;
    item.target = {.name = planned.name, .port_label = planned.port};
    item.label = planned.label;
  }
  const std::string cable = fmt::format("the cable from {}", item.place.brief());
  const std::string target = item.target.name + (item.target.port_label.empty() ? "" : "/") + item.target.port_label;
  if (!finding.belongs_at.second.empty()) item.action = Action::swap;
  item.summary = target.empty() ? fmt::format("{}: {}", cable, finding.evidence)
                                : fmt::format("{} {} {}: {} belongs there", item.fixed_end.brief(),
                                              item.action == Action::swap ? "with" : "to", target, cable);
  std::swap(item.place, item.fixed_end);
}

void add_repairs(const state::World& world, const Report& report, std::vector<WorkItem>& items) {
  std::map<Place::Key, std::string> labels;
  for (const Planned& cable : world.plan_match ? std::span(world.plan_match->cables) : std::span<const Planned>()) {
    if (cable.ends[0].is_present && !cable.row->label.empty())
      labels[{world.topology->devices[cable.ends[0].device].guid, cable.ends[0].port}] = cable.row->label;
  }
  std::set<Place::Key> visited;
  for (const WorkItem& item : items) {
    if (item.action == Action::reseat || item.action == Action::plug)
      visited.insert({item.place.key(), item.fixed_end.key()});
  }
  for (const Action action : {Action::replace, Action::move, Action::reseat}) {
    for (const Finding& finding : report.findings) {
      const Place& place = finding.place;
      if (action_for(world, finding) != action || !visited.insert(place.key()).second) continue;
      const Place far_end = place.far_end();
      const Place at = place.near_end();
      items.push_back(
          {action,
           at,
           far_end,
           {},
           labels[place.key()],
           finding.serial_number,
           fmt::format("{}{}: {}", at.brief(),
                       place.is_in_a_host() && place.peer.empty() ? "" : " to " + far_end.brief(), finding.evidence),
           action == Action::replace ? describe_spare(world, place) : ""});
      if (action == Action::move && place.is_in_a_host()) aim_move(world, finding, items.back());
    }
  }
}

// A step is for a whole cable. One that has lost only some planes is there, and has its step from its finding.
void keep_one_step_for_a_cable(const state::World& world, std::vector<WorkItem>& items) {
  const state::XdrCables cables(world);
  std::set<std::pair<Action, Place::Key>> listed;
  std::erase_if(items, [&](const WorkItem& item) {
    Place place = item.place;
    place.peer_guid = item.fixed_end.guid;
    place.peer_port = item.fixed_end.port;
    const auto id = cables.id_of(place);
    if (!id) return false;
    const auto cable = cables.at(place.guid, place.port.value_or(0));
    const bool is_missing = item.action == Action::plug || item.action == Action::reseat;
    return (is_missing && cable && !cable->up.empty()) || !listed.emplace(item.action, *id).second;
  });
}

}  // namespace

std::vector<WorkItem> work_list(const state::World& world, const Report& report) {
  std::vector<WorkItem> items = world.plan_match ? Recabling(world).items() : std::vector<WorkItem>();
  std::erase_if(items, [&](const WorkItem& item) {
    const bool is_missing = item.action == Action::plug || item.action == Action::reseat;
    Finding finding{
        std::string(check_of(is_missing ? checks::link_missing : checks::link_miswired).name), {}, item.place};
    finding.place.peer_guid = item.fixed_end.guid;
    finding.place.peer_port = item.fixed_end.port;
    finding.place.peer = item.fixed_end.name;
    return world.silence_of(finding) != nullptr;
  });
  if (world.topology) keep_one_step_for_a_cable(world, items);
  if (world.topology) std::ranges::move(layout_work(world, report), std::back_inserter(items));
  add_repairs(world, report, items);
  std::ranges::sort(items, [](const WorkItem& a, const WorkItem& b) {
    if (a.place.name != b.place.name) return is_naturally_before(a.place.name, b.place.name);
    if (a.place.device != b.place.device) return is_naturally_before(a.place.device, b.place.device);
    return std::tuple(a.place.guid, a.place.port, to_string(b.action)) <
           std::tuple(b.place.guid, b.place.port, to_string(a.action));
  });
  return items;
}

}  // namespace ibx::analysis
