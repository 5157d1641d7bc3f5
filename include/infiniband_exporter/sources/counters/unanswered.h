#pragma once

#include "infiniband_exporter/mad/channel.h"
#include "infiniband_exporter/model/reading.h"

namespace ibx::sources {

// Finds out whose fault it is that a device does not answer for its counters. Directed routes need no forwarding
// tables, so they tell a dead device from one whose traffic still leads into a dead switch or a pulled cable.
mad::Task<Unanswered> explain_unanswered(mad::Channel& channel, const Topology& topology, DeviceIndex index);

}  // namespace ibx::sources
