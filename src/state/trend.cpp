#include "infiniband_exporter/state/trend.h"

#include <algorithm>

namespace ibx::state {
namespace {

// A counter that keeps moving gets this many steps in a window, so a burst is forgotten up to one of them late.
constexpr int kStepsPerWindow = 3;
constexpr std::size_t kMostSlots = 64;

void add_step(std::vector<Trend::Step>& steps, const Trend::Step& step, Duration window) {
  const auto is_like = [&](const Trend::Step& other) {
    return other.slot == step.slot && (other.amount == 0) == (step.amount == 0);
  };
  const auto last = std::find_if(steps.rbegin(), steps.rend(), is_like);
  if (last == steps.rend() || step.to - last->from >= window / kStepsPerWindow) {
    steps.push_back(step);
  } else {
    last->to = step.to;
    last->amount += step.amount;
  }
}

}  // namespace

double Rise::per_window(Duration window) const {
  return static_cast<double>(amount) / std::max(to_seconds(over) / to_seconds(window + window / kStepsPerWindow), 1.0);
}

Trend::Slots Trend::record(std::span<const std::optional<std::uint64_t>> reading, Time now, Duration window,
                           Slots resets_only) {
  std::erase_if(steps, [&](const Step& step) { return step.to <= now - window; });
  if (present == 0) since = now;
  values.resize(reading.size());
  const Slots before = std::exchange(present, 0);
  Slots moved = 0;
  for (std::size_t position = 0; position < reading.size(); ++position) {
    if (!reading[position]) continue;
    present |= slot(position);
    const std::uint64_t value = *reading[position];
    const std::uint64_t earlier = std::exchange(values[position], value);
    if ((before & slot(position)) == 0 || value == earlier || (value > earlier && (resets_only & slot(position)) != 0))
      continue;
    moved |= slot(position);
    add_step(steps, {static_cast<std::uint8_t>(position), read_at, now, value > earlier ? value - earlier : 0}, window);
  }
  compared = before & present;
  read_at = now;
  return moved;
}

void Trend::restart(Slots slots) {
  std::erase_if(steps, [&](const Step& step) { return (slots & slot(step.slot)) != 0; });
  since = read_at;
  was_restarted = true;
}

bool Trend::is_unbroken(Slots slots, Duration window) const {
  return (compared & slots) != 0 && resets(slots) == 0 && (!was_restarted || read_at - since >= window);
}

std::optional<std::uint64_t> Trend::value(std::size_t position) const {
  return (present & slot(position)) != 0 ? std::optional(values[position]) : std::nullopt;
}

std::uint64_t Trend::amount_within(Slots slots, Duration span) const {
  std::uint64_t amount = 0;
  for (const Step& step : steps)
    amount += (slots & slot(step.slot)) != 0 && read_at - step.from <= span ? step.amount : 0;
  return amount;
}

std::optional<Rise> Trend::steepest(Slots slots, Duration window) const {
  std::optional<Rise> best = (compared & slots) != 0 ? std::optional(Rise{}) : std::nullopt;
  for (const Step& step : steps) {
    if ((slots & slot(step.slot)) == 0) continue;
    const Rise rise{amount_within(slots, read_at - step.from), read_at - step.from};
    if (!best || rise.per_window(window) > best->per_window(window)) best = rise;
  }
  return best;
}

std::optional<Rise> Trend::average(Slots slots, Duration window) const {
  if ((compared & slots) == 0) return std::nullopt;
  Duration span = std::min(window, read_at - since);
  for (const Step& step : steps) {
    if ((slots & slot(step.slot)) != 0) span = std::max(span, read_at - step.from);
  }
  return Rise{amount_within(slots, span), span};
}

unsigned Trend::resets(Slots slots) const {
  return std::ranges::count_if(steps,
                               [&](const Step& step) { return (slots & slot(step.slot)) != 0 && step.amount == 0; });
}

bool NamedTrend::record(const Reading& reading, Time now, Duration window) {
  std::vector<std::optional<std::uint64_t>> by_slot(names.size());
  bool has_new_names = false;
  for (const auto& [name, value] : reading) {
    const auto position = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
    if (position < names.size()) {
      by_slot[position] = value;
    } else if (position < kMostSlots) {
      names.push_back(name);
      by_slot.emplace_back(value);
      has_new_names = true;
    }
  }
  return trend.record(by_slot, now, window) != 0 || has_new_names;
}

Trend::Slots NamedTrend::slot_of(std::string_view name) const {
  const auto found = std::ranges::find(names, name);
  return found != names.end() ? Trend::slot(found - names.begin()) : 0;
}

}  // namespace ibx::state
