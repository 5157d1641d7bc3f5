#include <algorithm>

#include "infiniband_exporter/analysis/checks.h"

namespace ibx::analysis::checks {
namespace {

// The rates of a set of comparable links.
class Peers {
 public:
  void add(LinkRate rate) {
    ++counts_[rate];
    ++size_;
  }

  // Fewer links than this are no yardstick.
  bool are_enough() const { return size_ >= 3; }

  std::optional<LinkRate> majority() const {
    const auto most = std::ranges::find_if(counts_, [&](const auto& entry) { return entry.second * 2 > size_; });
    return most != counts_.end() ? std::optional(most->first) : std::nullopt;
  }

 private:
  std::map<LinkRate, std::size_t> counts_;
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

}  // namespace

void link_degraded(const Scene& scene, Verdicts& verdicts) {
  verdicts.judged();
  std::map<LinkModes, Peers> by_ability;
  std::map<decltype(models_of(Link{})), Peers> by_models;
  for (const Link& link : scene.links) {
    if (!link.near.port->rate.known()) continue;
    by_ability[supported_by_both(link)].add(link.near.port->rate);
    by_models[models_of(link)].add(link.near.port->rate);
  }
  for (const Link& link : scene.links) {
    const LinkRate rate = link.near.port->rate;
    if (!rate.known() || !scene.owns(*link.near.device) || scene.world.is_down(link)) continue;
    const LinkRate enabled = link.near.port->enabled.shared_with(link.far.port->enabled).best();
    const Peers& same_models = by_models[models_of(link)];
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

}  // namespace ibx::analysis::checks
