#include <algorithm>

#include "infiniband_exporter/analysis/checks.h"

namespace ibx::analysis::checks {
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

std::tuple<LinkModes, std::uint16_t, std::uint16_t> models_of(const Link& link) {
  const auto [low, high] = std::minmax(link.near.device->model, link.far.device->model);
  return {supported_by_both(link), low, high};
}

bool is_below(LinkRate rate, LinkRate other) {
  return other.known() && (rate.lanes < other.lanes || rate.speed < other.speed);
}

void judge_fabric_rates(const Scene& scene, Verdicts& verdicts) {
  verdicts.judged();
  std::map<LinkModes, Peers<LinkRate>> by_ability;
  std::map<decltype(models_of(Link{})), Peers<LinkRate>> by_models;
  for (const Link& link : scene.links) {
    if (!link.near.port->rate.known()) continue;
    by_ability[supported_by_both(link)].add(link.near.port->rate);
    by_models[models_of(link)].add(link.near.port->rate);
  }
  for (const Link& link : scene.links) {
    const LinkRate rate = link.near.port->rate;
    if (!rate.known() || !scene.owns(*link.near.device) || scene.world.is_down(link)) continue;
    const LinkRate enabled = link.near.port->enabled.shared_with(link.far.port->enabled).best();
    const Peers<LinkRate>& same_models = by_models[models_of(link)];
    const LinkRate usual =
        (same_models.are_enough() ? same_models : by_ability[supported_by_both(link)]).majority().value_or(rate);
    // The tools backend cannot tell what a port is able to do; but no port is meant to run on one lane.
    const bool comparable = supported_by_both(link).best().known() || rate.lanes == 1;
    if (is_below(rate, enabled)) {
      verdicts.fault(place_of(link),
                     fmt::format("runs at {}, and both ends have {} enabled", to_string(rate), to_string(enabled)));
    } else if (comparable && rate.bytes_per_second() < usual.bytes_per_second()) {
      verdicts.fault(place_of(link),
                     fmt::format("runs at {}, and most links like it at {}", to_string(rate), to_string(usual)));
    }
  }
}

void judge_members(const LocalEnd& end, Verdicts& verdicts) {
  double fastest = 0;
  for (const host::BondMember& member : end.port.bond->members) {
    if (member.link_up == true) fastest = std::max(fastest, member.bytes_per_second.value_or(0));
  }
  for (const host::BondMember& member : end.port.bond->members) {
    if (member.active == true && member.bytes_per_second && *member.bytes_per_second < fastest) {
      verdicts.fault(
          end.place(member.netdev),
          fmt::format("runs at {}, not {}", host::format_rate(*member.bytes_per_second), host::format_rate(fastest)));
    }
  }
}

// sysfs does not tell what a port or its peer could do. The yardsticks are the ports like it, and its own past.
void judge_local_rates(const Scene& scene, Verdicts& verdicts) {
  struct Like {
    Peers<double> rates;
    double best_on_several_lanes = 0;
  };
  const auto kind_of = [](const LocalEnd& end) { return std::pair(end.device.kind(), end.port.link_layer); };
  std::map<std::pair<std::string, std::string>, Like> likes;
  std::vector<const LocalEnd*> ends;
  for (const LocalEnd& end : scene.local_ports) {
    if (!end.record.is_vital || end.port.state != host::Port::kActive) continue;
    if (end.port.bond) {
      verdicts.judged();
      judge_members(end, verdicts);
    } else if (end.port.bytes_per_second > 0) {
      ends.push_back(&end);
      Like& like = likes[kind_of(end)];
      like.rates.add(*end.port.bytes_per_second);
      if (end.port.lanes > 1U)
        like.best_on_several_lanes = std::max(like.best_on_several_lanes, *end.port.bytes_per_second);
    } else {
      verdicts.unread(end.place().key());
    }
  }
  for (const LocalEnd* end : ends) {
    verdicts.judged();
    const Like& like = likes[kind_of(*end)];
    const double rate = *end->port.bytes_per_second;
    double usual = end->record.best_bytes_per_second;
    if (!end->device.kind().empty()) {
      usual = std::max(usual, like.rates.majority().value_or(0));
      if (end->port.lanes == 1 && !end->port.is_ethernet()) usual = std::max(usual, like.best_on_several_lanes);
    }
    if (rate < usual)
      verdicts.fault(end->place(),
                     fmt::format("runs at {}, not {}", host::format_rate(rate), host::format_rate(usual)));
  }
}

}  // namespace

void link_degraded(const Scene& scene, Verdicts& verdicts) {
  if (scene.fabric.is_open()) judge_fabric_rates(scene, verdicts);
  judge_local_rates(scene, verdicts);
}

}  // namespace ibx::analysis::checks
