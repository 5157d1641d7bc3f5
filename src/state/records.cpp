#include "infiniband_exporter/state/records.h"

#include "infiniband_exporter/base/numbered.h"

namespace ibx::state {
namespace {

constexpr Duration kShortestLoadSpan = 1s;

std::optional<double> rate_since_mark(const PortRecord& port, CounterId id, std::uint64_t PortRecord::Mark::* counter) {
  const auto& [older, newer] = port.marks;
  const Time now = port.trend.read_at;
  const bool has_older = older.*counter != PortRecord::Mark::kUnread;
  const PortRecord::Mark& mark = has_older && now - newer.time < kShortestLoadSpan ? older : newer;
  const auto value = port.trend.value(position_of(id));
  if (!value || *value < mark.*counter || mark.time >= now) return std::nullopt;
  return Rise{*value - mark.*counter, now - mark.time}.per_second() * kCounters[id].scale;
}

}  // namespace

bool PortRecord::record(const PortReading& reading, bool is_down, Time now, Duration window) {
  if (reading.present == 0) return false;
  std::array<std::optional<std::uint64_t>, kFollowed.size()> values;
  // A counter of load that was already stuck at its top would read as no load.
  const CounterSet blind = saturated & reading.saturated & (kTrafficCounters | bit(kTransmitWait));
  std::ranges::transform(kFollowed, values.begin(),
                         [&](CounterId id) { return (blind & bit(id)) != 0 ? std::nullopt : reading.get(id); });
  const bool is_first = !has_counters();
  const Trend::Slots moved = trend.record(values, now, window, kDataSlot | kReceivedSlot);
  // A counter that is stuck at its top has a finding of its own.
  const auto is_stuck = [&](CounterId id) { return (reading.saturated & bit(id)) != 0; };
  if (is_first && std::ranges::none_of(std::span(kFollowed).first(position_of(kLinkDowned) + 1), is_stuck)) {
    downs_before_us = std::min<std::uint64_t>(link_downs().value_or(0), UINT32_MAX);
    errors_before_us = std::min<std::uint64_t>(errors(), UINT32_MAX);
  } else if (moved != 0) {
    if (link_downs() < downs_before_us) downs_before_us = 0;
    if (errors() < errors_before_us) errors_before_us = 0;
  }
  // A port that is down discards all that is routed to it, and training makes errors of its own.
  const bool came_or_went = std::exchange(was_down, is_down) != is_down;
  if (is_down || came_or_went || (moved & kDownSlot) != 0) trend.restart(kErrorSlots | kDiscardSlot | kWaitSlot);
  if (is_first || now - marks[1].time >= kShortestLoadSpan) {
    marks = {marks[1],
             {now, reading.get(kTransmitData).value_or(Mark::kUnread),
              reading.get(kTransmitWait).value_or(Mark::kUnread), reading.get(kReceiveData).value_or(Mark::kUnread)}};
  }
  return std::exchange(saturated, reading.saturated) != reading.saturated ||
         (moved & (is_down ? kDownSlot : ~kWaitSlot)) != 0 || came_or_went || is_first;
}

bool PortRecord::is_unchanged() const {
  const auto compares = [this](Trend::Slots slots) { return (trend.compared & slots) != 0; };
  return trend.steps.empty() && saturated == 0 && !was_down &&
         (state == PortState::unknown || state == PortState::active) && compares(kErrorSlots) && compares(kDownSlot) &&
         compares(kDiscardSlot);
}

std::uint64_t PortRecord::errors() const {
  std::uint64_t sum = 0;
  for (std::size_t position = 0; position < position_of(kLinkDowned); ++position)
    sum += trend.value(position).value_or(0);
  return sum;
}

void PortRecord::start_afresh() {
  trend.restart(kErrorSlots | kDownSlot | kDiscardSlot);
  downs_before_us = errors_before_us = 0;
}

std::optional<double> PortRecord::sent_bytes_per_second() const {
  return rate_since_mark(*this, kTransmitData, &Mark::data);
}

std::optional<double> PortRecord::received_bytes_per_second() const {
  return rate_since_mark(*this, kReceiveData, &Mark::received);
}

std::optional<double> PortRecord::wait_ticks_per_second() const {
  return rate_since_mark(*this, kTransmitWait, &Mark::wait);
}

const PortRecord* DeviceRecord::find_port(std::uint8_t number) const { return find_numbered(ports, number); }

std::string name_of_statistic(const std::string& netdev, const host::StatisticKey& key) {
  return fmt::format("{}/{}/{}/{}", netdev, static_cast<int>(key.statistic), key.direction,
                     key.priority.value_or(host::kPriorities));
}

const LocalPortRecord* AdapterRecord::find_port(unsigned number) const { return find_numbered(ports, number); }

Trend::Slots LocalPortRecord::slots_of(host::Meaning meaning) const {
  Trend::Slots slots = 0;
  for (const host::DriverCounter& counter : host::driver_counters())
    slots |= counter.meaning == meaning ? driver.slot_of(counter.name) : 0;
  return slots;
}

}  // namespace ibx::state
