#include "infiniband_exporter/sources/counters/narrow_watch.h"

#include <algorithm>
#include <bit>

namespace ibx::sources {
namespace {

// Waiting rises between any two requests, so its sum would never fit.
constexpr CounterSet kSummed = kDoubleCounted & ~bit(kTransmitWait);

}  // namespace

std::vector<std::uint64_t> NarrowWatch::remainders_of(const PortReading& sums, const std::vector<PortReading>& wide,
                                                      const std::vector<PortReading>& narrow) const {
  std::vector<std::uint64_t> remainders(std::bit_width(kSummed));
  for (CounterSet rest = sums.present & ~sums.saturated & kSummed; rest != 0; rest &= rest - 1) {
    const auto id = static_cast<CounterId>(std::countr_zero(rest));
    remainders[id] = sums.values[id];
    for (std::size_t index = 0; index < wide.size(); ++index)
      remainders[id] -= (distrusted_[wide[index].number] ? narrow[index] : wide[index]).get(id).value_or(0);
  }
  return remainders;
}

NarrowWatch::Ports NarrowWatch::choose(const PortReading& sums, const std::vector<PortReading>& wide,
                                       const std::vector<PortReading>& narrow) {
  const CounterSet stuck = sums.saturated & kSummed;
  const std::vector<std::uint64_t> remainders = remainders_of(sums, wide, narrow);
  // At first there is nothing to compare with. A sum then needs no closer look if it is zero, or that of the wide
  // counters.
  bool is_explained = remainders_.empty() ? stuck == 0 : remainders == remainders_;
  for (CounterId id = 0; remainders_.empty() && id < remainders.size(); ++id)
    is_explained = is_explained && (remainders[id] == 0 || sums.values[id] == 0);
  if (sums.present == 0 || !is_explained || (stuck != 0 && distrusted_.any())) return ~distrusted_;
  // A sum at its maximum shows nothing, and on an old fabric that of the link-downs always is. The ports then take
  // turns.
  Ports chosen;
  if (stuck != 0 && !wide.empty()) chosen.set(wide[turn_++ % wide.size()].number);
  return chosen;
}

void NarrowWatch::learn(const PortReading& sums, const std::vector<PortReading>& wide,
                        const std::vector<PortReading>& narrow, const Ports& asked) {
  for (std::size_t index = 0; index < wide.size(); ++index) {
    if (!asked[wide[index].number]) continue;
    bool is_ahead = narrow[index].present == 0 || wide[index].present == 0;
    for (CounterSet rest = narrow[index].present & wide[index].present & kSummed; rest != 0; rest &= rest - 1)
      is_ahead = is_ahead || narrow[index].values[std::countr_zero(rest)] > wide[index].values[std::countr_zero(rest)];
    distrusted_[wide[index].number] = is_ahead;
  }
  remainders_ = remainders_of(sums, wide, narrow);
}

}  // namespace ibx::sources
