#include <algorithm>

#include "infiniband_exporter/analysis/checks.h"

namespace ibx::analysis {
namespace checks {
namespace {

// The rates of a set of comparable links.
template <class Rate>
class Peers {
 public:
  void add(Rate rate) {
    ++counts_[rate];
    ++size_;
  }

  // Fewer links than this are no yardstick.
  bool are_enough() const { return size_ >= 3; }

  std::optional<Rate> majority() const {
    const auto most = std::ranges::find_if(counts_, [&](const auto& entry) { return entry.second * 2 > size_; });
    return most != counts_.end() ? std::optional(most->first) : std::nullopt;
  }

 private:
  std::map<Rate, std::size_t> counts_;
  std::size_t size_ = 0;
};

LinkModes supported_by_both(const Link& link) {
  return link.near.port->supported.shared_with(link.far.port->supported);
}

std::tuple<LinkModes, std::uint16_t, std::uint16_t, bool> models_of(const Link& link) {
  const auto [low, high] = std::minmax(link.near.device->model, link.far.device->model);
  return {supported_by_both(link), low, high, link.far.device->is_switch()};
}

bool is_below(LinkRate rate, LinkRate other) {
  return other.known() && (rate.lanes < other.lanes || rate.speed < other.speed);
}

LinkRate enabled_at_both(const Link& link) {
  return link.near.port->enabled.shared_with(link.far.port->enabled).best();
}

void judge_fabric_rates(const Scene& scene, CheckResult& result) {
  const auto is_judged = [&](const Link& link) {
    return link.near.port->rate.known() && scene.owns(*link.near.device) && !scene.world.is_down(link);
  };
  result.judged();
  for (const Link& link : scene.restless_links) {
    // A rate that has become the usual one was not mended. Nor was one whose former rate a damaged memory may have
    // lost.
    const bool is_mended = !is_below(link.near.port->rate, enabled_at_both(link)) && !scene.world.memory_trouble;
    if (is_judged(link))
      result.end({link.near.device->guid, link.near.port->number},
                 is_mended ? EndReason::repaired : EndReason::retired);
  }
  for (const auto& [link, evidence] : scene.audit->slow_links) {
    const bool is_as_planned =
        link.near.port->rate.lanes > 1 && scene.cabling && scene.cabling->is_as_fast_as_planned(link);
    if (is_judged(link) && !is_as_planned) result.fault(place_of(link), evidence);
  }
}

// An older adapter runs at its own best, so only the link's past shows that it is slow.
void judge_successors(const Scene& scene, CheckResult& result) {
  const auto link_of = [&](const SlowedLink& slowed) -> std::optional<Link> {
    const Port* port = scene.topology().find_port(slowed.guid, slowed.port);
    if (port == nullptr || !port->has_peer()) return std::nullopt;
    const DeviceIndex index = *scene.topology().find(slowed.guid);
    const Device& own = scene.topology().devices[index];
    const Device& peer = scene.topology().devices[port->peer];
    const Link link{{index, &own, port}, {port->peer, &peer, peer.find_port(port->peer_port)}};
    return is_filed_at(own, port->number, peer, port->peer_port) ? link : link.seen_from_far_end();
  };
  for (const SlowedLink& slowed : scene.world.transitions.expired.slowed_links) {
    if (const auto link = link_of(slowed)) result.end(place_of(*link).key(), EndReason::expired);
  }
  for (const SlowedLink& slowed : scene.world.departures->slowed_links) {
    const auto link = link_of(slowed);
    if (!link || !link->near.port->rate.known() || !scene.owns(*link->near.device) || scene.world.is_down(*link))
      continue;
    if (scene.cabling && scene.cabling->is_as_fast_as_planned(*link)) {
      result.end(place_of(*link).key(), EndReason::retired);
      continue;
    }
    result.fault(place_of(*link), fmt::format("runs at {}, and ran at {} until a device on it was replaced",
                                              to_string(link->near.port->rate), to_string(slowed.former_rate)));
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

// The active data ports of one board and link layer. sysfs does not tell what a port or its peer could do.
class Likes {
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

void judge_local_rates(const Scene& scene, CheckResult& result) {
  std::map<std::pair<std::string, std::string>, Likes> likes;
  std::vector<std::pair<const LocalEnd*, const Likes*>> ends;
  for (const LocalEnd& end : scene.local_ports) {
    if (!end.record.is_vital || end.port.state != host::Port::kActive) continue;
    if (end.port.bond) {
      result.judged();
      result.end(end.place().key(), EndReason::retired);  // Its members are the links now.
      judge_members(end, result);
    } else if (end.port.bytes_per_second > 0) {
      Likes& its = likes[{end.device.kind().empty() ? end.device.name : end.device.kind(), end.port.link_layer}];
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

void link_degraded(const Scene& scene, CheckResult& result) {
  for (const auto& [link, planned] :
       scene.cabling ? std::span(scene.cabling->too_slow) : std::span<const Cabling::Slow>()) {
    if (scene.owns(*link.near.device))
      result.fault(place_of(link),
                   fmt::format("runs at {}, and the plan has {}", to_string(link.near.port->rate), planned->speed));
  }
  if (scene.fabric.is_open()) {
    judge_successors(scene, result);
    judge_fabric_rates(scene, result);
  }
  judge_local_rates(scene, result);
}

}  // namespace checks

std::vector<SlowLink> find_slow_links(const std::vector<Link>& links) {
  using namespace checks;
  std::map<LinkModes, Peers<LinkRate>> by_ability;
  std::map<decltype(models_of(Link{})), Peers<LinkRate>> by_models;
  for (const Link& link : links) {
    if (!link.near.port->rate.known()) continue;
    by_ability[supported_by_both(link)].add(link.near.port->rate);
    by_models[models_of(link)].add(link.near.port->rate);
  }
  std::vector<SlowLink> slow;
  for (const Link& link : links) {
    const LinkRate rate = link.near.port->rate;
    if (!rate.known()) continue;
    const LinkRate enabled = enabled_at_both(link);
    const Peers<LinkRate>& same_models = by_models[models_of(link)];
    const LinkRate usual =
        (same_models.are_enough() ? same_models : by_ability[supported_by_both(link)]).majority().value_or(rate);
    // The tools backend cannot tell what a port is able to do; but only a plane of XDR is meant to run on one lane.
    const bool is_never_meant = rate.lanes == 1 && rate.speed != Speed::xdr;
    const bool comparable = supported_by_both(link).best().known() || is_never_meant;
    // A link runs no faster than its cable. Where most of its like have the same, that is the design.
    const bool is_by_design = same_models.are_enough() && same_models.majority() == rate && !is_never_meant;
    if (is_below(rate, enabled) && !is_by_design) {
      slow.push_back(
          {link, fmt::format("runs at {}, and both ends have {} enabled", to_string(rate), to_string(enabled))});
    } else if (comparable && rate.bytes_per_second() < usual.bytes_per_second()) {
      slow.push_back(
          {link, fmt::format("runs at {}, and most links like it at {}", to_string(rate), to_string(usual))});
    }
  }
  return slow;
}

}  // namespace ibx::analysis
