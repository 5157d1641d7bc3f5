#pragma once

#include "infiniband_exporter/state/world.h"

// The cables of this host's own ports, on either link layer.
namespace ibx::state {

// It points into a world.
struct LocalCable {
  const PhysicalRecord& physical() const { return record->physical; }
  const ModuleRecord* module() const { return physical().find_module(port_record->number); }
  // While the link is up, or is only remembered, the adapter's port is not known to be down.
  bool is_down() const { return port != nullptr && port->state && !port->has_link_on(name); }
  bool has_link() const { return port != nullptr && port->has_link_on(name); }

  Place place;                           // With its switch port, where that is known.
  std::string name;                      // As in host::Port::cable_names().
  const host::Device* device = nullptr;  // These two are null if the adapter is only remembered.
  const host::Port* port = nullptr;
  const LocalPortRecord* port_record = nullptr;
  const LocalCableRecord* record = nullptr;
};

std::vector<LocalCable> local_cables(const World& world);

// Whether this process asks the cable's own port. With a fabric, the survey of that has the InfiniBand ports.
bool is_surveyed(const World& world, const LocalCable& cable, Survey survey);

// What one survey of one cable brought.
struct LocalCableReading {
  Place place;
  RegisterReading reading;
  std::string failure{};
};

// These return the host with the readings in it.
HostRecord with_cable_readings(HostRecord host, std::vector<LocalCableReading> readings);
HostRecord with_neighbors(HostRecord host, const Result<host::Neighbors>& heard, Time now);

}  // namespace ibx::state
