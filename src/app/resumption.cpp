#include "infiniband_exporter/app/resumption.h"

namespace ibx::app {

bool can_resume(const state::World& remembered, Time oldest) {
  if (!remembered.watch.resumes || !remembered.topology || remembered.topology->started_at <= oldest) return false;
  const Topology& topology = *remembered.topology;
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    const Device& device = topology.devices[index];
    const bool is_swept = device.is_switch() && remembered.watch.shard.owns(device);
    for (const Port& port : device.ports) {
      const state::PortRecord* record = remembered.find_port(index, port.number);
      const bool has_baseline = record != nullptr && record->link_downs();
      if (has_link(port.state) && (!port.has_peer() || (is_swept && !has_baseline))) return false;
    }
  }
  return true;
}

sources::ChangeWatch watch_since(const state::World& remembered) {
  sources::ChangeWatch watch;
  for (const auto& record : remembered.devices) {
    if (!record) continue;
    DeviceReading reading;
    for (const state::PortRecord& port : record->ports) {
      if (const auto downs = port.link_downs())
        reading.ports.emplace_back(PortReading{port.number}).set(kLinkDowned, *downs, /*stuck=*/false);
    }
    watch.recall(record->guid, std::move(reading));
  }
  return watch;
}

}  // namespace ibx::app
