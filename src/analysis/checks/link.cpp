#include <bit>

#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/analysis/congestion.h"
#include "infiniband_exporter/analysis/endings.h"
#include "infiniband_exporter/analysis/falls.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/wait_tick.h"

// What the counters at the two ends of a link say, on the fabric and on this host alike.
namespace ibx::analysis::checks {
namespace {

using state::Rise;
using state::Trend;

// In a window. InfiniBand should drop nothing, while Ethernet may be lossy by design.
constexpr std::uint64_t kDiscards = 10;
constexpr std::uint64_t kEthernetDiscards = 1000;

struct Worse {
  std::size_t side = 0;
  std::optional<Rise> rise{};
};

Worse worse_side(const Scene& scene, const Cable& cable, Trend::Slots slots) {
  const Duration window = scene.world.watch.window;
  Worse worse;
  for (std::size_t side = 0; side < cable.sides.size(); ++side) {
    const state::PortRecord* record = cable.sides[side].record;
    const auto rise = record != nullptr ? record->trend.steepest(slots, window) : std::nullopt;
    if (rise && (!worse.rise || rise->per_window(window) > worse.rise->per_window(window))) worse = {side, rise};
  }
  return worse;
}

bool reaches(const Scene& scene, const std::optional<Rise>& rise, std::uint64_t threshold) {
  return rise && rise->per_window(scene.world.watch.window) >= static_cast<double>(threshold);
}

// The place does not tell which end counted.
std::string counted_at(const Cable& cable, std::size_t side) {
  if (cable.local != nullptr) return "";
  const Identity& device = *cable.sides[side].device;
  if (cable.sides[0].device->is_switch() && !cable.sides[1].device->is_switch())
    return side == 0 ? "" : ", counted at the adapter";
  return fmt::format(", counted at {}", place_of(device, cable.sides[side].port).describe());
}

// The link-downs of the window that nothing excuses.
std::optional<Rise> unexplained_downs(const Scene& scene, const Cable& cable) {
  std::optional<Rise> downs = worse_side(scene, cable, state::kDownSlot).rise;
  if (downs && downs->amount > 0) {
    const Duration span = std::max(downs->over, scene.world.watch.window);
    downs->amount -= std::min(downs->amount, count_falls(scene.history, cable.key(), scene.world.time, span).excused);
  }
  return downs;
}

bool flaps(const Scene& scene, const Cable& cable) {
  return reaches(scene, unexplained_downs(scene, cable), scene.options.link_downs);
}

Guid guid_at(const Cable& cable, std::size_t side) {
  return cable.sides[side].device != nullptr ? cable.sides[side].device->guid : 0;
}

// The link is up, and each end that this process is to read has answered.
bool is_in_sight(const Cable& cable) { return !cable.is_down && !cable.lacks_counters && !cable.has_silent_end; }

// For a whole window the link was up, and these counters rose by a quarter of their threshold at most. The gap to the
// threshold keeps a finding from coming and going while its cause goes on. A counter that is stuck shows nothing.
bool is_calm(const Scene& scene, const Cable& cable, Trend::Slots slots, std::uint64_t threshold) {
  const Duration window = scene.world.watch.window;
  bool is_counted = false;
  for (const Cable::Side& side : cable.sides) {
    if (side.record == nullptr || (side.record->trend.present & slots) == 0) continue;
    const Trend& trend = side.record->trend;
    for (std::size_t position = 0; position < state::kFollowed.size(); ++position) {
      if ((slots & Trend::slot(position)) != 0 && (side.record->saturated & bit(state::kFollowed[position])) != 0)
        return false;
    }
    if (!trend.is_unbroken(slots, window) ||
        trend.steepest(slots, window)->per_window(window) * 4 > static_cast<double>(threshold))
      return false;
    // The readings from which the finding came may have been lost, and these have only just begun.
    if (scene.world.memory_trouble && trend.read_at - trend.since < window) return false;
    is_counted = true;
  }
  return is_counted && is_in_sight(cable);
}

// Calls `judge` for each cable that has counters. It returns whether it had two readings to compare.
template <class Judge>
void for_each_counted(const Scene& scene, CheckResult& result, Judge judge) {
  for (const Place::Key& key : scene.local_ports_in_sweep) result.end(key, EndReason::superseded);
  for (const auto& [key, finding] : result.standing) {
    const auto witness = scene.fabric.is_open() ? scene.topology().find(finding->witness) : std::nullopt;
    if (witness && !scene.world.follows(scene.topology().devices[*witness])) result.end(key, EndReason::disabled);
  }
  for (const Cable& cable : scene.cables) {
    if (cable.sides[0].record == nullptr && cable.sides[1].record == nullptr) continue;
    if (!result.skip) result.skip = kNeedsTwoReadings;
    if (judge(cable)) result.judged();
  }
}

// Most links have no finding, and are spared the work.
bool stands_at(const CheckResult& result, const Cable& cable) {
  return !result.standing.empty() && result.standing_at(cable.key()) != nullptr;
}

// A link that is down or keeps going down has a finding of its own, and a dead peer makes discards.
bool is_steady(const Scene& scene, const Cable& cable) {
  return !cable.is_down && !cable.has_silent_end && !flaps(scene, cable);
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
Place place_of_sender(const Cable& cable, std::size_t side) {
  if (side == 0 || cable.local != nullptr || cable.ends_at_adapter()) return cable.place();
  return place_of(*cable.sides[1].device, cable.sides[1].port, cable.sides[0].device, cable.sides[0].port);
}

// Of the time. It is 0 for a port whose rate is not known.
double share_of(const Scene& scene, const Cable& cable, std::size_t side, const std::optional<Rise>& wait) {
  if (!wait || wait->amount == 0) return 0;
  std::optional<double> seconds;
  if (cable.local != nullptr) {
    const host::Port& port = cable.local->port;
    if (port.bytes_per_second > 0) seconds = seconds_of_a_tick(0, {}, port.lanes.value_or(4), *port.bytes_per_second);
  } else if (const auto index = scene.topology().find(guid_at(cable, side))) {
    seconds = scene.world.tick_seconds_of(*index, *scene.topology().devices[*index].find_port(cable.sides[side].port));
  }
  return std::min(wait->per_second() * seconds.value_or(0), 1.0);
}

std::uint64_t discard_limit(const Scene& scene, const Cable& cable) {
  const bool is_ethernet = cable.local != nullptr && cable.local->port.is_ethernet();
  return scene.options.discards.value_or(is_ethernet ? kEthernetDiscards : kDiscards);
}

// Between switches each direction has a finding of its own.
void end_congestion(const Scene& scene, const Cable& cable, CheckResult& result) {
  for (std::size_t side = 0; side < cable.sides.size(); ++side) {
    const Place::Key key = side == 0 || cable.local != nullptr || cable.ends_at_adapter()
                               ? cable.key()
                               : Place::Key{guid_at(cable, 1), cable.sides[1].port};
    if (result.standing_at(key) == nullptr) continue;
    Cable senders = cable;
    if (cable.local == nullptr && !cable.ends_at_adapter()) senders.sides[1 - side].record = nullptr;
    if (!is_calm(scene, senders, state::kDiscardSlot, discard_limit(scene, cable))) continue;
    const bool is_blind = std::ranges::any_of(senders.sides, [](const Cable::Side& sender) {
      return sender.record != nullptr && (sender.record->saturated & bit(kTransmitWait)) != 0;
    });
    result.end(key, is_blind ? EndReason::superseded : EndReason::repaired);  // counter_saturated tells of the first.
  }
}

}  // namespace

void link_flapping(const Scene& scene, CheckResult& result) {
  const state::World& world = scene.world;
  const std::uint64_t most_repeats = scene.options.repeats_in_force();
  for_each_counted(scene, result, [&](const Cable& cable) {
    const auto downs = worse_side(scene, cable, state::kDownSlot).rise;
    const FallCount repeats = scene.history.links.empty()
                                  ? FallCount()
                                  : count_falls(scene.history, cable.key(), world.time, world.watch.repeat_window);
    const Finding* standing = stands_at(result, cable) ? result.standing_at(cable.key()) : nullptr;
    if (standing != nullptr && repeats.unexcused == 0 &&
        is_calm(scene, cable, state::kDownSlot, scene.options.link_downs))
      result.examined(cable.key());
    // Both ends count the same event, and one shard must report it.
    const bool is_ours = cable.local != nullptr || world.watch.shard.count == 1 || cable.sides[0].record != nullptr ||
                         world.departures->find_device(cable.sides[0].device->guid) != nullptr;
    // It takes the place of link_down, and so has to say whether the link is down.
    const std::string_view state = cable.is_down ? ", and is down now" : "";
    if (is_ours && flaps(scene, cable) && downs->amount >= repeats.unexcused) {
      result.fault(cable.place(), fmt::format("went down {} in {}{}", counted(downs->amount, "time", "times"),
                                              format_duration(downs->over), state));
    } else if (is_ours && (flaps(scene, cable) || repeats.unexcused >= most_repeats)) {
      result.fault(cable.place(),
                   fmt::format("went down {} in the last {}{}", counted(repeats.unexcused, "time", "times"),
                               format_duration(std::max(world.time - repeats.first, world.watch.window)), state));
    } else if (standing != nullptr && !result.ends.contains(cable.key()) && !world.has_just_forgotten(*standing) &&
               !has_new_cable(*standing, world)) {
      result.fault(cable.place(), cable.is_down ? "kept going down, and is down now"
                                                : "kept going down, and has not yet been calm for " +
                                                      format_duration(repeats.unexcused > 0 ? world.watch.repeat_window
                                                                                            : world.watch.window));
    }
    return downs.has_value();
  });
}

void link_errors(const Scene& scene, CheckResult& result) {
  for_each_counted(scene, result, [&](const Cable& cable) {
    const auto [side, errors] = worse_side(scene, cable, state::kErrorSlots);
    if (stands_at(result, cable) && is_calm(scene, cable, state::kErrorSlots, scene.options.link_errors))
      result.examined(cable.key());
    if (reaches(scene, errors, scene.options.link_errors) && is_steady(scene, cable)) {
      result.fault(cable.place(), describe_errors(cable.sides[side].record->trend, *errors) + counted_at(cable, side),
                   {}, guid_at(cable, side));
    }
    return errors.has_value();
  });
}

void link_congested(const Scene& scene, CheckResult& result) {
  std::vector<Waiting> waiting;
  const auto judge = [&](const Cable& cable, std::size_t side) {
    const state::PortRecord* record = cable.sides[side].record;
    if (record == nullptr) return false;
    const auto discards = record->trend.steepest(state::kDiscardSlot, scene.world.watch.window);
    const auto wait = record->trend.average(state::kWaitSlot, scene.world.watch.window);
    const auto& most_ticks = scene.options.wait_ticks_per_second;
    const double share = share_of(scene, cable, side, wait);
    const bool waits = most_ticks ? wait && wait->per_second() >= static_cast<double>(*most_ticks)
                                  : share * 100 >= scene.options.congested_percent;
    const bool drops = reaches(scene, discards, waits ? 1 : discard_limit(scene, cable));
    if ((!waits && !drops) || !is_steady(scene, cable)) return discards || wait;
    const std::string evidence =
        (drops ? fmt::format("discarded {} in {}", counted(discards->amount, "packet", "packets"),
                             format_duration(discards->over))
               : fmt::format("waited to send for {} over {}",
                             most_ticks ? fmt::format("{:.0f} million ticks a second", wait->per_second() / 1e6)
                                        : fmt::format("{:.3g}% of the time", share * 100),
                             format_duration(wait->over))) +
        (side == 1 && cable.ends_at_adapter() ? counted_at(cable, side) : "");
    if (waits && cable.local == nullptr) {
      result.end(place_of_sender(cable, side).key(), EndReason::superseded);  // Unless it is the root of its jam.
      waiting.push_back({*scene.topology().find(cable.sides[side].device->guid),
                         static_cast<std::uint8_t>(cable.sides[side].port), wait->per_second(), drops, evidence});
    } else {
      result.fault(place_of_sender(cable, side), evidence, drops ? Severity::warning : Severity::info);
    }
    return true;
  };
  for_each_counted(scene, result, [&](const Cable& cable) {
    const bool near = judge(cable, 0);
    const bool far = judge(cable, 1);
    if (!result.standing.empty()) end_congestion(scene, cable, result);
    return near || far;
  });
  for (Jam& jam : find_jams(scene.world, waiting))
    result.fault(std::move(jam.place), std::move(jam.evidence), jam.drops ? Severity::warning : Severity::info);
}

void counter_saturated(const Scene& scene, CheckResult& result) {
  constexpr CounterSet kHarmless = kTrafficCounters | bit(kTransmitWait) | counters_of(Group::vl_xmit_wait) |
                                   bit(counter_id("port_fec_corrected_blocks_total"));
  for_each_counted(scene, result, [&](const Cable& cable) {
    const auto stuck = [&](std::size_t side) {
      return cable.sides[side].record != nullptr ? cable.sides[side].record->saturated : 0;
    };
    const auto weight = [&](std::size_t side) { return std::pair((stuck(side) & ~kHarmless) != 0, stuck(side) != 0); };
    const std::size_t side = weight(1) > weight(0) ? 1 : 0;
    if (stands_at(result, cable) && is_in_sight(cable)) result.examined(cable.key());
    std::set<std::string> names;
    for (CounterSet rest = stuck(side); rest != 0; rest &= rest - 1)
      names.emplace(kCounters[std::countr_zero(rest)].field);
    if (!names.empty()) {
      result.fault(
          cable.place(),
          fmt::format("{} stuck at the maximum{}", join({names.begin(), names.end()}, ", "), counted_at(cable, side)),
          weight(side).first ? Severity::warning : Severity::info, guid_at(cable, side));
    }
    return true;
  });
}

}  // namespace ibx::analysis::checks
