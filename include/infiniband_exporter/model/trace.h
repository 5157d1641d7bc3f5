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
    silent,        // The switch does not tell its table.
  };

  DeviceIndex from = 0;
  DeviceIndex to = 0;
  Lid lid = 0;
  std::vector<std::pair<DeviceIndex, std::uint8_t>> hops{};  // Each is a cable, by the port that it is left through.
  Ending ending = Ending::silent;
  DeviceIndex last = 0;        // Where it ends.
  std::uint8_t last_port = 0;  // For dead_port.
};

struct Traces {
  std::vector<Trace> traces{};
  std::map<DeviceIndex, std::optional<Duration>> round_trips{};  // From the exporter to each end; none if it is silent.
};

}  // namespace ibx
