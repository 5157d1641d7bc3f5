#pragma once

#include <array>

#include "infiniband_exporter/mad/attributes.h"
#include "infiniband_exporter/mad/channel.h"
#include "infiniband_exporter/sources/counters/narrow_watch.h"
#include "infiniband_exporter/sources/counters/poller.h"

namespace ibx::sources {

// What a device has taught us, kept between sweeps so that it is not asked again.
struct DeviceTraits {
  struct Refusal {
    Time until{};
    unsigned unanswered_sweeps = 0;
  };

  std::optional<mad::Capabilities> capabilities;
  std::array<Refusal, kGroups.size()> refusals{};
  NarrowWatch narrow{};
};

// The Tick of PortSamplesControl, for models whose tick is not known beforehand. One device of each is asked, once,
// because a device that lacks the attribute may let the request time out.
using ModelTicks = std::map<std::uint16_t, std::optional<std::uint8_t>>;

// Reads one device: its capabilities, each group of counters, the state of ports that may have changed, and
// last its GUID. PerfMgt replies carry no GUID, so nothing is returned or learnt unless that last answer shows
// that the LID still belongs to the device.
mad::Task<DeviceReading> read_device(mad::Channel& channel, const Topology& topology, const PollJob& job,
                                     DeviceTraits& traits, ModelTicks& ticks, Duration time_limit);

}  // namespace ibx::sources
