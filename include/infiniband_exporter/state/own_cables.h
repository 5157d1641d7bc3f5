#pragma once

#include "infiniband_exporter/state/world.h"

// How readings of this host's own cables enter its record.
namespace ibx::state {

// What one read of one cable brought.
struct LocalCableReading {
  Place place;
  RegisterReading reading;
  std::string failure{};
};

// These return the host with the readings in it.
HostRecord with_cable_readings(HostRecord host, std::vector<LocalCableReading> readings);
HostRecord with_neighbors(HostRecord host, const Result<host::Neighbors>& heard, Time now);

}  // namespace ibx::state
