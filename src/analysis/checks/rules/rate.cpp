#include <algorithm>

#include "infiniband_exporter/analysis/checks/peers.h"
#include "infiniband_exporter/analysis/checks/planes.h"
#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace checks {
namespace {

bool is_ours_and_up(const CheckContext& context, const state::Link& link) {
  return link.is_in_topology() && link.is_up() && link.rate.known() &&
         context.owns(context.topology().devices[link.near().index]);
}

bool is_as_planned(const CheckContext& context, const state::Link& link) {
  return context.cabling && context.cabling->is_as_fast_as_planned(link);
}

void judge_fabric_rates(const CheckContext& context, CheckResult& result) {
  result.judged();
  for (const state::Link& link : context.changed_links) {
    if (!is_ours_and_up(context, link)) continue;
    // A rate that has become the usual one was not repaired. Nor was one whose former rate a damaged memory may have
    // lost.
    const LinkRate enabled = link.near().port->enabled.shared_with(link.far().port->enabled).best();
    const bool is_repaired = !link.rate.is_below(enabled) && !context.world.memory_trouble;
    result.end(link.key(), is_repaired ? EndReason::repaired : EndReason::retired);
  }
  for (const auto& [edge, evidence] : context.audit->rates.slow) {
    const state::Link link = context.table.row_of(edge);
    if (is_ours_and_up(context, link) && !(link.rate.lanes > 1 && is_as_planned(context, link)))
      result.fault(link.place(), evidence);
  }
  if (const std::size_t count = context.audit->rates.undecided.size(); count > 0)
    result.left_out.push_back(counted(count, "link is", "links are") +
                              " slower than most, with too few similar links to compare");
}

// An older adapter runs at its own best, so only the link's past shows that it is slow.
void judge_successors(const CheckContext& context, CheckResult& result) {
  for (const SlowedLink& slowed : context.world.transitions.expired.slowed_links) {
    if (const auto link = context.table.find(slowed.guid, slowed.port)) result.end(link->key(), EndReason::expired);
  }
  for (const SlowedLink& slowed : context.world.departures->slowed_links) {
    const auto link = context.table.find(slowed.guid, slowed.port);
    if (!link || !is_ours_and_up(context, *link)) continue;
    if (is_as_planned(context, *link)) {
      result.end(link->key(), EndReason::retired);
      continue;
    }
    result.fault(link->place(), fmt::format("runs at {}, and ran at {} until a device on it was replaced",
                                            to_string(link->rate), to_string(slowed.former_rate)));
  }
}

void judge_members(const LocalEnd& end, CheckResult& result) {
  double fastest = 0;
  for (const host::BondMember& member : end.port.bond->members) {
    if (member.link_up == true) fastest = std::max(fastest, member.bytes_per_second.value_or(0));
  }
  for (const host::BondMember& member : end.port.bond->members) {
    if (member.link_up == true && member.bytes_per_second) result.examined(end.place(member.netdev).key());
    if (member.active == true && member.bytes_per_second && *member.bytes_per_second < fastest) {
      result.fault(
          end.place(member.netdev),
          fmt::format("runs at {}, not {}", host::format_rate(*member.bytes_per_second), host::format_rate(fastest)));
    }
  }
}

// The active data ports of one board and link layer. sysfs does not report what a port or its peer could do.
class SimilarSet {
 public:
  void add(const LocalEnd& end) {
    const double rate = *end.port.bytes_per_second;
    all_.add(rate);
    ++by_position_[position_of(end)][rate];
    if (end.port.lanes > 1U) best_on_several_lanes_ = std::max(best_on_several_lanes_, rate);
  }

  // The second ports of the cards may lead to a slower network, so a minority speaks only for its own position.
  double usual_for(const LocalEnd& end) const {
    double usual = all_.majority().value_or(0);
    for (const auto& [rate, count] : by_position_.at(position_of(end)))
      usual = count > 1 ? std::max(usual, rate) : usual;
    const bool is_never_meant = end.port.lanes == 1 || *end.port.bytes_per_second * 10 <= best_on_several_lanes_;
    return is_never_meant && !end.port.is_ethernet() ? std::max(usual, best_on_several_lanes_) : usual;
  }

 private:
  using Position = std::pair<char, unsigned>;  // The PCI function, and the port.

  static Position position_of(const LocalEnd& end) {
    return {end.device.pci_address.empty() ? '0' : end.device.pci_address.back(), end.port.number};
  }

  Peers<double> all_;
  std::map<Position, std::map<double, unsigned>> by_position_;
  double best_on_several_lanes_ = 0;
};

void judge_local_rates(const CheckContext& context, CheckResult& result) {
  std::map<std::pair<std::string, std::string>, SimilarSet> similar;
  std::vector<std::pair<const LocalEnd*, const SimilarSet*>> ends;
  for (const LocalEnd& end : context.local_ports) {
    if (!end.record.is_needed || end.port.state != host::Port::kActive) continue;
    if (end.port.bond) {
      result.judged();
      result.end(end.place().key(), EndReason::retired);  // Its members are the links now.
      judge_members(end, result);
    } else if (end.port.bytes_per_second > 0) {
      SimilarSet& its = similar[{end.device.kind().empty() ? end.device.name : end.device.kind(), end.port.link_layer}];
      its.add(end);
      ends.emplace_back(&end, &its);
    }
  }
  for (const auto& [end, its] : ends) {
    if (end->record.best_has_expired) result.end(end->place().key(), EndReason::expired);
    result.examined(end->place().key());
    const double rate = *end->port.bytes_per_second;
    const double usual = std::max(end->record.best_bytes_per_second, its->usual_for(*end));
    if (rate < usual)
      result.fault(end->place(), fmt::format("runs at {}, not {}", host::format_rate(rate), host::format_rate(usual)));
  }
}

}  // namespace

void link_degraded(const CheckContext& context, CheckResult& result) {
  for (const auto& [link, planned] :
       context.cabling ? std::span(context.cabling->too_slow) : std::span<const Cabling::Slow>()) {
    if (context.owns(*link.near.device))
      result.fault(place_of(link),
                   fmt::format("runs at {}, and the plan has {}", to_string(link.near.port->rate), planned->speed));
  }
  if (context.fabric.is_ready()) {
    judge_planes(context, result);
    judge_successors(context, result);
    judge_fabric_rates(context, result);
  }
  judge_local_rates(context, result);
}

}  // namespace checks

}  // namespace ibx::analysis
