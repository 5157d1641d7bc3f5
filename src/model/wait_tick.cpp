#include "infiniband_exporter/model/wait_tick.h"

#include "infiniband_exporter/model/chips.h"

namespace ibx {
namespace {

constexpr std::uint8_t kTickSinceHdr = 7;
constexpr std::uint8_t kTickBeforeHdr = 31;
constexpr double kHdrBytesPerLane = 6e9;

}  // namespace

std::optional<std::uint8_t> known_tick_of(std::uint16_t model) {
  if (chip::is_quantum(model) || model == chip::kConnectX7 || model == chip::kAggregationNode) return kTickSinceHdr;
  if (model == chip::kSwitchX || model == chip::kSwitchIb || model == chip::kSwitchIb2) return kTickBeforeHdr;
  return std::nullopt;
}

double seconds_of_a_tick(std::uint16_t model, std::optional<std::uint8_t> tick, unsigned lanes,
                         double bytes_per_second) {
  const bool is_hdr_or_later = bytes_per_second >= kHdrBytesPerLane * lanes;
  const unsigned field = tick.value_or(known_tick_of(model).value_or(is_hdr_or_later ? kTickSinceHdr : kTickBeforeHdr));
  // The standard counts Tick + 1 bytes on each lane. Quantum counts them for the whole port, and its adapters are taken
  // to.
  const bool counts_by_port =
      field == kTickSinceHdr && (is_hdr_or_later || known_tick_of(model) == kTickSinceHdr || model == chip::kConnectX6);
  return (field + 1) * (counts_by_port ? 1 : lanes) / bytes_per_second;
}

}  // namespace ibx
