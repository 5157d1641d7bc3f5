#include <algorithm>
#include <bit>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/diagnosis/checks.h"

namespace ibx::diagnosis {
namespace {

using enum Check;
using fabric::CounterId;
using fabric::LinkModes;
using fabric::LinkRate;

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

std::string_view name_of(CounterId id) {
  const fabric::Counter& counter = fabric::kCounters[id];
  return counter.group == fabric::Group::fec ? counter.name : mad_field_name(counter.field);
}

// One end's view of a link.
struct Side {
  Side(const FabricCase& fabric, const History& history, const Link& seen_from_here)
      : link(seen_from_here), trend(history, fabric.reading, link.near.index, link.near.port->number) {}

  // A finding goes under the switch port that shows it, and otherwise under the switch port opposite.
  Place place() const { return (link.near.device->is_switch() ? link : link.seen_from_far_end()).place(); }
  std::string_view note() const { return link.near.device->is_switch() ? "" : ", counted at the adapter"; }

  Link link;
  PortTrend trend;
};

class CounterChecks {
 public:
  CounterChecks(const FabricCase& fabric, const Link& link, Report& report)
      : fabric_(fabric),
        options_(fabric.options),
        report_(report),
        sides_{Side(fabric, history(), link), Side(fabric, history(), link.seen_from_far_end())} {}

  void check() {
    check_saturation();
    const Link& link = sides_[0].link;
    if (check_flapping() || fabric_.is_down(link)) return;
    if (fabric_.is_silent(link.near.index) || fabric_.is_silent(link.far.index)) return;  // A dead peer makes discards.
    for (Side& side : sides_) side.trend = side.trend.since_link_came_up();
    check_errors();
    check_congestion();
  }

 private:
  const History& history() const {
    static const History nothing;
    return fabric_.history != nullptr ? *fabric_.history : nothing;
  }

  // The side with the greater rise.
  std::pair<const Side*, std::optional<Rise>> worse(CounterId id) const {
    const auto near = sides_[0].trend.rise(id);
    const auto far = sides_[1].trend.rise(id);
    if (far && (!near || far->amount > near->amount)) return {&sides_[1], far};
    return {sides_.data(), near};
  }

  // Returns whether it keeps going down.
  bool check_flapping() {
    const auto downs = worse(fabric::kLinkDowned).second;
    if (!downs) return false;
    report_.ran.insert(link_flapping);
    const Link& link = sides_[0].link;
    const bool rebooted = !link.far.device->is_switch() && sides_[1].trend.was_reset() && !sides_[0].trend.was_reset();
    // Both ends count the same event, and one shard must report it.
    const bool ours = fabric_.reading.wants(*link.near.device) || fabric_.reading.shard.count == 1;
    const bool flaps = downs->reaches(options_.link_downs, options_.window) && !rebooted;
    if (flaps && ours) report_.add(link_flapping, link.place(), describe_link_downs(*downs));
    return flaps;
  }

  void check_errors() {
    std::array<Tally, 2> tallies;
    for (std::size_t side = 0; side < 2; ++side) {
      for (const CounterId id : kPhysicalErrors) tallies[side].add(name_of(id), sides_[side].trend.rise(id));
    }
    if (tallies[0].measured || tallies[1].measured) report_.ran.insert(link_errors);
    const std::size_t side = tallies[1].total.amount > tallies[0].total.amount ? 1 : 0;
    if (tallies[side].total.reaches(options_.link_errors, options_.window)) {
      report_.add(link_errors, sides_[side].place(), tallies[side].describe().append(sides_[side].note()));
    }
  }

  void check_congestion() {
    const auto [dropping, discards] = worse(fabric::kTransmitDiscards);
    const auto [waiting, wait] = worse(fabric::kTransmitWait);
    if (discards || wait) report_.ran.insert(link_congested);
    const bool waits = wait && wait->per_second() >= static_cast<double>(options_.wait_ticks_per_second);
    if (discards && discards->reaches(waits ? 1 : options_.discards, options_.window)) {
      report_.add(link_congested, Severity::warning, dropping->place(),
                  fmt::format("discarded {} packets in {}{}", discards->amount, format_duration(discards->over),
                              dropping->note()));
    } else if (waits) {
      report_.add(link_congested, Severity::info, waiting->place(),
                  fmt::format("waited to send for {:.0f} million ticks a second over {}{}", wait->per_second() / 1e6,
                              format_duration(wait->over), waiting->note()));
    }
  }

  void check_saturation() {
    constexpr fabric::CounterSet kHarmless = fabric::kTrafficCounters | fabric::bit(fabric::kTransmitWait) |
                                             fabric::counters_of(fabric::Group::vl_xmit_wait) |
                                             fabric::bit(fabric::counter_id("port_fec_corrected_blocks_total"));
    std::array<fabric::CounterSet, 2> stuck{};
    for (std::size_t side = 0; side < 2; ++side) {
      const End& end = sides_[side].link.near;
      const fabric::PortReading* port = fabric_.reading.find_port(end.index, end.port->number);
      if (port == nullptr || port->present == 0) continue;
      report_.ran.insert(counter_saturated);
      stuck[side] = port->saturated;
    }
    const auto weight = [&](std::size_t side) { return std::pair((stuck[side] & ~kHarmless) != 0, stuck[side] != 0); };
    const std::size_t side = weight(1) > weight(0) ? 1 : 0;
    if (stuck[side] == 0) return;
    std::vector<std::string> names;
    for (fabric::CounterSet rest = stuck[side]; rest != 0; rest &= rest - 1)
      names.emplace_back(name_of(std::countr_zero(rest)));
    report_.add(counter_saturated, weight(side).first ? Severity::warning : Severity::info, sides_[side].place(),
                fmt::format("{} stuck at the maximum{}", join(names, ", "), sides_[side].note()));
  }

  const FabricCase& fabric_;
  const Options& options_;
  Report& report_;
  std::array<Side, 2> sides_;
};

// A link that flaps is often down when a discovery passes.
void check_lost_links(const FabricCase& fabric, const History& history, Report& report) {
  for (const fabric::LostLink& lost : fabric.topology.lost_links) {
    const auto index = fabric.topology.find(lost.guid);
    if (!index || fabric.topology.is_filed_at_peer(lost)) continue;
    const auto downs = PortTrend(history, fabric.reading, *index, lost.port).rise(fabric::kLinkDowned);
    if (downs && downs->reaches(fabric.options.link_downs, fabric.options.window)) {
      report.add(link_flapping, place_of(fabric.topology.devices[*index], lost.port, lost.peer.name),
                 describe_link_downs(*downs));
    }
  }
}

}  // namespace

void check_link_rates(const FabricCase& fabric, Report& report) {
  report.ran.insert(link_degraded);
  std::map<LinkModes, Peers> by_ability;
  std::map<decltype(models_of(Link{})), Peers> by_models;
  for (const Link& link : fabric.links) {
    if (!link.near.port->rate.known()) continue;
    by_ability[supported_by_both(link)].add(link.near.port->rate);
    by_models[models_of(link)].add(link.near.port->rate);
  }
  for (const Link& link : fabric.links) {
    const LinkRate rate = link.near.port->rate;
    if (!rate.known() || !fabric.reading.owns(*link.near.device) || fabric.is_down(link)) continue;
    const LinkRate enabled = link.near.port->enabled.shared_with(link.far.port->enabled).best();
    const Peers& same_models = by_models[models_of(link)];
    const LinkRate usual =
        (same_models.are_enough() ? same_models : by_ability[supported_by_both(link)]).majority().value_or(rate);
    // The tools backend cannot tell what a port is able to do; but no port is meant to run on one lane.
    const bool comparable = supported_by_both(link).best().known() || rate.lanes == 1;
    if (is_below(rate, enabled)) {
      report.add(link_degraded, link.place(),
                 fmt::format("runs at {}, and both ends have {} enabled", to_string(rate), to_string(enabled)));
    } else if (comparable && rate.bytes_per_second() < usual.bytes_per_second()) {
      report.add(link_degraded, link.place(),
                 fmt::format("runs at {}, and most links like it at {}", to_string(rate), to_string(usual)));
    }
  }
}

void check_link_counters(const FabricCase& fabric, Report& report) {
  for (const Link& link : fabric.links) CounterChecks(fabric, link, report).check();
  if (fabric.history != nullptr) check_lost_links(fabric, *fabric.history, report);
  const std::string no_counters = "no counters were read";
  report.skip({link_flapping, link_errors, link_congested},
              report.ran.contains(counter_saturated) ? kNeedsTwoReadings : no_counters);
  report.skip({counter_saturated}, no_counters);
}

}  // namespace ibx::diagnosis
