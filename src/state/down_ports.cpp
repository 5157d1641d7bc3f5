#include "infiniband_exporter/state/down_ports.h"

namespace ibx::state {

PortIds ports_gone_down(const World& world, const FabricReading& reading) {
  PortIds gone_down;
  for (DeviceIndex index = 0; index < reading.devices.size(); ++index) {
    const Guid guid = reading.topology->devices[index].guid;
    const auto known = reading.devices[index] ? world.topology->find(guid) : std::nullopt;
    for (const PortReading& port : known ? std::span(reading.devices[index]->ports) : std::span<const PortReading>()) {
      const PortRecord* record = world.find_port(*known, port.number);
      const bool has_bounced =
          record != nullptr && record->link_downs() && port.get(kLinkDowned) > record->link_downs();
      const Port* earlier = port.state == PortState::down ? world.topology->find_port(guid, port.number) : nullptr;
      if (has_bounced || (earlier != nullptr && has_link(world.state_of(*known, *earlier))))
        gone_down.emplace(guid, port.number);
    }
  }
  return gone_down;
}

PortIds ports_gone_down(const World& world, const Topology& discovered) {
  PortIds gone_down;
  for (const Device& device : world.fabric_devices()) {
    for (const Port& port : device.ports) {
      const Port* now = port.has_peer() ? discovered.find_port(device.guid, port.number) : nullptr;
      if (now != nullptr && now->state == PortState::down) gone_down.emplace(device.guid, port.number);
    }
  }
  return gone_down;
}

}  // namespace ibx::state
