#pragma once

#include <map>

#include "infiniband_exporter/model/topology.h"

namespace ibx {

// The way from one device to one LID of another, by the switches' forwarding tables.
struct Trace {
  enum class Ending : std::uint8_t {
    arrived,
    loop,
    no_route,      // The table has no port for it.
    dead_port,     // The table's port has no link.
    wrong_device,  // It ends at another device.
    silent,        // The switch does not report its table.
    no_partition,  // It arrives, but the two ends share no partition.
    unfinished,    // The time for the request ran out.
  };

  DeviceIndex from = 0;
  DeviceIndex to = 0;
  Lid lid = 0;
  std::vector<std::pair<DeviceIndex, std::uint8_t>> hops{};  // Each is a cable, by the port that it is left through.
  Ending ending = Ending::unfinished;
  DeviceIndex last = 0;        // Where it ends.
  std::uint8_t last_port = 0;  // For dead_port.
};

// Two adapters of like name, between which nothing can be traced because one of them is not on the fabric.
struct AbsentRail {
  Identity from{};
  Identity to{};
  Identity absent{};  // One of the two. Its GUID is 0 if it was never seen, and only the other host suggests it.
};

struct Traces {
  std::vector<Trace> traces{};
  std::vector<AbsentRail> absent_rails{};
  std::vector<Guid> ends{};  // All that the two operands name, also what has no partner at the other end.
  // From the exporter to each end that was asked. It has no value if the end is silent.
  std::map<DeviceIndex, std::optional<Duration>> round_trips{};
};

}  // namespace ibx
