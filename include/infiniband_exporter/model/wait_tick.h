#pragma once

#include <optional>

#include "infiniband_exporter/model/link.h"

// PortXmitWait counts ticks. A tick is the time in which the link could have sent some bytes, which depend on the chip.
namespace ibx {

// The Tick of PortSamplesControl, for the chips on which it is always the same.
std::optional<std::uint8_t> known_tick_of(std::uint16_t model);

// `tick` is the device's own, if it has reported it. Without one, it is taken to be that of the chips of the link's
// speed.
double seconds_of_a_tick(std::uint16_t model, std::optional<std::uint8_t> tick, unsigned lanes,
                         double bytes_per_second);

}  // namespace ibx
