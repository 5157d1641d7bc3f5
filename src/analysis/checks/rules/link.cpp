#include <bit>

#include "infiniband_exporter/analysis/checks/congestion.h"
#include "infiniband_exporter/analysis/checks/endings.h"
#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/analysis/timeline/link_downs.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/wait_tick.h"

// What the counters at the two ends of a link say, on the fabric and on this host alike.
namespace ibx::analysis::checks {
namespace {

using state::Link;
using state::LinkEnd;
using state::PortRecord;
using state::Rise;
using state::Trend;

// In a window. InfiniBand should drop nothing, while Ethernet may be lossy by design.
constexpr std::uint64_t kDiscards = 10;
constexpr std::uint64_t kEthernetDiscards = 1000;

// The steepest rise that any source has counted at either end.
struct Worst {
  const LinkEnd* end = nullptr;
  const PortRecord* record = nullptr;
  std::optional<Rise> rise{};
};

Worst worst_rise(const CheckContext& context, const Link& link, Trend::Slots slots) {
  const Duration window = context.world.watch.window;
  Worst worst;
  for (const LinkEnd& end : link.ends) {
    for (const PortRecord* record : end.counters) {
      const auto rise = record != nullptr ? record->trend.steepest(slots, window) : std::nullopt;
      if (rise && (!worst.rise || rise->per_window(window) > worst.rise->per_window(window)))
        worst = {&end, record, rise};
    }
  }
  return worst;
}

bool reaches(const CheckContext& context, const std::optional<Rise>& rise, std::uint64_t threshold) {
  return rise && rise->per_window(context.world.watch.window) >= static_cast<double>(threshold);
}

// The place does not report which end counted.
std::string counted_at(const Link& link, const LinkEnd& end) {
  if (!link.is_on_fabric()) return "";
  if (link.near().is_switch() && !link.joins_switches()) return end.is_switch() ? "" : ", counted at the adapter";
  return fmt::format(", counted at {}", place_of(*end.device, end.number).describe());
}

// The link-downs of the window that no reboot, new cable or operator accounts for.
std::optional<Rise> unexplained_downs(const CheckContext& context, const Link& link) {
  std::optional<Rise> downs = worst_rise(context, link, state::kDownSlot).rise;
  if (downs && downs->amount > 0) {
    const Duration span = std::max(downs->over, context.world.watch.window);
    downs->amount -=
        std::min(downs->amount, count_link_downs(context.history, link.key(), context.world.time, span).discounted);
  }
  return downs;
}

bool flaps(const CheckContext& context, const Link& link) {
  return reaches(context, unexplained_downs(context, link), context.options.link_downs);
}

// The link is up, and each end that this process is to read has answered.
bool is_in_sight(const Link& link) {
  return !link.is_down() && !link.near().lacks_counters && !link.far().lacks_counters && !link.has_silent_end();
}

bool has_stuck(const PortRecord& record, Trend::Slots slots) {
  for (std::size_t position = 0; position < state::kFollowed.size(); ++position) {
    if ((slots & Trend::slot(position)) != 0 && (record.saturated & bit(state::kFollowed[position])) != 0) return true;
  }
  return false;
}

// For a whole window the link was up, and these counters rose by a quarter of their threshold at most. The gap to the
// threshold keeps a finding from coming and going while its cause goes on. A counter that is stuck shows nothing.
bool is_unchanged(const CheckContext& context, const Link& link, Trend::Slots slots, std::uint64_t threshold) {
  const Duration window = context.world.watch.window;
  bool is_counted = false;
  for (const PortRecord* record :
       {link.near().counters[0], link.near().counters[1], link.far().counters[0], link.far().counters[1]}) {
    if (record == nullptr || (record->trend.present & slots) == 0) continue;
    if (has_stuck(*record, slots)) return false;
    const Trend& trend = record->trend;
    if (!trend.is_unbroken(slots, window) ||
        trend.steepest(slots, window)->per_window(window) * 4 > static_cast<double>(threshold))
      return false;
    // The readings from which the finding came may have been lost, and these have only just begun.
    if (context.world.memory_trouble && trend.read_at - trend.since < window) return false;
    is_counted = true;
  }
  return is_counted && is_in_sight(link);
}

// The end that showed a finding is on the fabric, and the flags no longer ask for its counters.
bool is_no_longer_read(const CheckContext& context, const Finding& finding) {
  const auto index = context.fabric.is_ready() ? context.topology().find(finding.reporting_end) : std::nullopt;
  if (!index || context.world.follows(context.topology().devices[*index])) return false;
  const auto link = context.table.find(finding.place.guid, finding.place.port.value_or(0));
  return !link || !link->own() || link->own().record->guid != finding.reporting_end;
}

// Calls `judge` for each link that has counters. It returns whether it had two readings to compare.
template <class Judge>
void for_each_counted(const CheckContext& context, CheckResult& result, Judge judge) {
  for (const Place::Key& key : context.own_ports_on_fabric) result.end(key, EndReason::superseded);
  for (const auto& [key, finding] : result.standing) {
    if (is_no_longer_read(context, *finding)) result.end(key, EndReason::disabled);
  }
  for (const Link& link : context.changed_links) {
    if (!link.has_counters()) continue;
    if (!result.skip) result.skip = kNeedsTwoReadings;
    if (judge(link)) result.judged();
  }
}

// Most links have no finding, and are spared the work.
bool stands_at(const CheckResult& result, const Link& link) {
  return !result.standing.empty() && result.standing_at(link.key()) != nullptr;
}

// A link that is down or keeps going down has a finding of its own, and a dead peer makes discards.
bool is_steady(const CheckContext& context, const Link& link) {
  return !link.is_down() && !link.has_silent_end() && !flaps(context, link);
}

std::string describe_errors(const Trend& trend, const Rise& rise) {
  std::vector<std::string> parts;
  for (std::size_t position = 0; position < state::kFollowed.size(); ++position) {
    const std::uint64_t amount = trend.amount_within(Trend::slot(position) & state::kErrorSlots, rise.over);
    if (amount > 0) parts.push_back(fmt::format("{} +{}", kCounters[state::kFollowed[position]].field, amount));
  }
  return fmt::format("{} in {}", join(parts, ", "), format_duration(rise.over));
}

// Congestion alone is filed at the switch port that waits, whichever end that is.
Place place_of_sender(const Link& link, const LinkEnd& sender) {
  if (&sender == &link.near() || !link.joins_switches()) return link.place();
  return place_of(*sender.device, sender.number, link.near().device, link.near().number);
}

// Of the time. It is 0 for a port whose rate is not known.
double share_of(const CheckContext& context, const LinkEnd& end, const std::optional<Rise>& wait) {
  if (!wait || wait->amount == 0) return 0;
  std::optional<double> seconds;
  if (end.is_in_topology()) {
    seconds = context.world.tick_seconds_of(end.index, *end.port);
  } else if (const host::Port* port = end.own.port; port != nullptr && port->bytes_per_second > 0) {
    seconds = seconds_of_a_tick(0, {}, port->lanes.value_or(4), *port->bytes_per_second);
  }
  return std::min(wait->per_second() * seconds.value_or(0), 1.0);
}

std::uint64_t discard_limit(const CheckContext& context, const Link& link) {
  return context.options.discards.value_or(link.own().is_ethernet() ? kEthernetDiscards : kDiscards);
}

// Between switches each direction has a finding of its own.
void end_congestion(const CheckContext& context, const Link& link, CheckResult& result) {
  for (std::size_t side = 0; side < (link.joins_switches() ? 2 : 1); ++side) {
    const Place::Key key = side == 0 ? link.key() : Place::Key{link.far().guid(), link.far().number};
    if (result.standing_at(key) == nullptr) continue;
    // A port discards what is routed to it from the moment its link fails, which may be read before the link's state.
    if (link.is_down()) {
      result.end(key, EndReason::superseded);
      continue;
    }
    Link senders = link;
    if (link.joins_switches()) senders.ends.at(1 - side).counters = {};
    if (!is_unchanged(context, senders, state::kDiscardSlot, discard_limit(context, link))) continue;
    const bool is_blind =
        ((senders.near().stuck_counters() | senders.far().stuck_counters()) & bit(kTransmitWait)) != 0;
    result.end(key, is_blind ? EndReason::superseded : EndReason::repaired);  // counter_saturated reports the first.
  }
}

}  // namespace

void link_flapping(const CheckContext& context, CheckResult& result) {
  const state::World& world = context.world;
  const std::uint64_t most_repeats = context.options.repeats_in_force();
  for_each_counted(context, result, [&](const Link& link) {
    const auto downs = worst_rise(context, link, state::kDownSlot).rise;
    const DownTotals repeats = context.history.links.empty() ? DownTotals()
                                                             : count_link_downs(context.history, link.key(), world.time,
                                                                                world.watch.repeat_window);
    const Finding* standing = stands_at(result, link) ? result.standing_at(link.key()) : nullptr;
    if (standing != nullptr && repeats.undiscounted == 0 &&
        is_unchanged(context, link, state::kDownSlot, context.options.link_downs))
      result.examined(link.key());
    // Both ends count the same event, and one shard must report it.
    const bool is_ours = link.own() || world.watch.shard.count == 1 || link.near().has_counters() ||
                         world.departures->find_device(link.near().guid()) != nullptr;
    // It takes the place of link_down, and so has to say whether the link is down.
    const std::string_view state = link.is_down() ? ", and is down now" : "";
    if (is_ours && flaps(context, link) && downs->amount >= repeats.undiscounted) {
      result.fault(link.place(), fmt::format("went down {} in {}{}", counted(downs->amount, "time", "times"),
                                             format_duration(downs->over), state));
    } else if (is_ours && (flaps(context, link) || repeats.undiscounted >= most_repeats)) {
      result.fault(link.place(),
                   fmt::format("went down {} in the last {}{}", counted(repeats.undiscounted, "time", "times"),
                               format_duration(std::max(world.time - repeats.first, world.watch.window)), state));
    } else if (standing != nullptr && !result.ends.contains(link.key()) && !world.has_just_forgotten(*standing) &&
               !has_new_cable(*standing, world)) {
      const Duration needed = repeats.undiscounted > 0 ? world.watch.repeat_window : world.watch.window;
      const std::string now = link.is_down() ? "is down now" : "has not yet been stable for " + format_duration(needed);
      result.fault(link.place(), "kept going down, and " + now);
    }
    return downs.has_value();
  });
}

void link_errors(const CheckContext& context, CheckResult& result) {
  for_each_counted(context, result, [&](const Link& link) {
    const auto [end, record, errors] = worst_rise(context, link, state::kErrorSlots);
    if (stands_at(result, link) && is_unchanged(context, link, state::kErrorSlots, context.options.link_errors))
      result.examined(link.key());
    if (reaches(context, errors, context.options.link_errors) && is_steady(context, link)) {
      result.fault(link.place(), describe_errors(record->trend, *errors) + counted_at(link, *end), {}, end->guid());
    }
    return errors.has_value();
  });
}

void link_congested(const CheckContext& context, CheckResult& result) {
  std::vector<Waiting> waiting;
  const auto judge = [&](const Link& link, const LinkEnd& end, const PortRecord* record) {
    const auto discards = record->trend.steepest(state::kDiscardSlot, context.world.watch.window);
    const auto wait = record->trend.average(state::kWaitSlot, context.world.watch.window);
    const auto& most_ticks = context.options.wait_ticks_per_second;
    const double share = share_of(context, end, wait);
    const bool waits = most_ticks ? wait && wait->per_second() >= static_cast<double>(*most_ticks)
                                  : share * 100 >= context.options.congested_percent;
    const bool drops = reaches(context, discards, waits ? 1 : discard_limit(context, link));
    if ((!waits && !drops) || !is_steady(context, link)) return discards || wait;
    std::string evidence;
    if (drops) {
      evidence = fmt::format("discarded {} in {}", counted(discards->amount, "packet", "packets"),
                             format_duration(discards->over));
    } else {
      const std::string amount = most_ticks ? fmt::format("{:.0f} million ticks a second", wait->per_second() / 1e6)
                                            : fmt::format("{:.3g}% of the time", share * 100);
      evidence = fmt::format("waited to send for {} over {}", amount, format_duration(wait->over));
    }
    if (&end == &link.far() && !end.is_switch()) evidence += counted_at(link, end);
    // A chain of waiting ports is made of what the sweep has read, all at one time.
    if (waits && end.is_in_topology() && record == end.counters[0]) {
      result.end(place_of_sender(link, end).key(),
                 EndReason::superseded);  // Unless it is the root of its congestion tree.
      waiting.push_back({end.index, static_cast<std::uint8_t>(end.number), wait->per_second(), drops, evidence});
    } else if (!waits || !end.is_in_topology() || end.counters[0] == nullptr) {
      result.fault(place_of_sender(link, end), evidence, drops ? Severity::warning : Severity::info);
    }
    return true;
  };
  for_each_counted(context, result, [&](const Link& link) {
    bool has_compared = false;
    for (const LinkEnd& end : link.ends) {
      for (const PortRecord* record : end.counters) {
        if (record != nullptr && judge(link, end, record)) has_compared = true;
      }
    }
    if (!result.standing.empty()) end_congestion(context, link, result);
    return has_compared;
  });
  for (CongestionRoot& root : find_congestion_roots(context.world, waiting))
    result.fault(std::move(root.place), std::move(root.evidence), root.drops ? Severity::warning : Severity::info);
}

void counter_saturated(const CheckContext& context, CheckResult& result) {
  constexpr CounterSet kHarmless = kTrafficCounters | bit(kTransmitWait) | counters_of(Group::vl_xmit_wait) |
                                   bit(counter_id("port_fec_corrected_blocks_total"));
  for_each_counted(context, result, [&](const Link& link) {
    if (stands_at(result, link) && is_in_sight(link)) result.examined(link.key());
    const auto weight = [&](const LinkEnd& end) {
      const CounterSet stuck = end.stuck_counters();
      return std::tuple((stuck & state::kCableFaultCounters) != 0, (stuck & ~kHarmless) != 0, stuck != 0);
    };
    const LinkEnd& end = weight(link.far()) > weight(link.near()) ? link.far() : link.near();
    std::set<std::string> names;
    for (CounterSet rest = end.stuck_counters(); rest != 0; rest &= rest - 1)
      names.emplace(kCounters[std::countr_zero(rest)].field);
    if (names.empty()) return true;
    std::string evidence =
        fmt::format("{} stuck at the maximum{}", join({names.begin(), names.end()}, ", "), counted_at(link, end));
    if (const auto errors = link.errors_if_stuck(); errors > 0U)
      evidence += "; the link has had at least " + counted(*errors, "error", "errors");
    const bool hides_faults = (end.stuck_counters() & ~kHarmless) != 0;
    result.fault(link.place(), std::move(evidence), hides_faults ? Severity::warning : Severity::info, end.guid());
    return true;
  });
}

}  // namespace ibx::analysis::checks
