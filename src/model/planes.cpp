#include "infiniband_exporter/model/planes.h"

#include <algorithm>
#include <utility>

#include "infiniband_exporter/model/chips.h"

namespace ibx {
namespace {

// "MF0;NAME:Q3400_RA/U3" is the chip of plane 3. 0 for any other name.
unsigned plane_in(std::string_view description) {
  const bool is_chip = description.starts_with("MF0;") && description.find(":Q34") != std::string_view::npos &&
                       description.substr(description.size() - 3, 2) == "/U";
  const unsigned plane = is_chip ? description.back() - '0' : 0;
  return plane <= kPlanes ? plane : 0;
}

bool is_one_plane(const Edge& edge) { return edge.near.port->rate == LinkRate{1, Speed::xdr}; }

}  // namespace

// The chips of a director share a system image GUID too, and are no planes. `ibnetdiscover --ports` gives only names.
Guid chassis_of(const Device& device) {
  if (!device.is_switch()) return 0;
  const bool is_named = plane_in(device.description) != 0;
  const bool is_wide = !device.ports.empty() && device.ports.back().number > kCablesOfAChassis;
  if (device.system_guid != 0) return is_named || (device.model == chip::kQuantum3 && is_wide) ? device.system_guid : 0;
  return is_named ? made_up_guid(MadeUp::chassis,
                                 std::string_view(device.description).substr(0, device.description.size() - 1))
                  : 0;
}

Chassis::Chassis(const Topology& topology) : topology_(topology) {
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    if (const Guid chassis = topology.devices[index].chassis; chassis != 0) chips_[chassis].push_back(index);
  }
  // Without system image GUIDs, two switches can have one name. Their chips cannot be told apart.
  std::erase_if(chips_, [](const auto& entry) { return entry.second.size() > kPlanes; });
  for (auto& [guid, chips] : chips_) {
    std::ranges::sort(chips, {},
                      [&](DeviceIndex chip) { return std::pair(plane_in(topology.devices[chip].description), chip); });
    spans_planes_ |= chips.size() > 1;
  }
}

std::span<const DeviceIndex> Chassis::chips_of(const Identity& device) const {
  const auto found = chips_.find(device.chassis);
  return found != chips_.end() ? std::span(found->second) : std::span<const DeviceIndex>();
}

DeviceIndex Chassis::first_chip(DeviceIndex index) const {
  const auto chips = chips_of(topology_.devices[index]);
  return chips.empty() ? index : chips.front();
}

unsigned Chassis::plane_of(DeviceIndex chip) const {
  const auto chips = chips_of(topology_.devices[chip]);
  const unsigned named = plane_in(topology_.devices[chip].description);
  return named != 0 ? named : static_cast<unsigned>(std::ranges::find(chips, chip) - chips.begin()) + 1;
}

std::optional<DeviceIndex> Chassis::chip_of_plane(const Identity& device, unsigned plane) const {
  for (const DeviceIndex chip : chips_of(device)) {
    if (plane_of(chip) == plane) return chip;
  }
  return std::nullopt;
}

std::vector<Edge> Chassis::planes_at(DeviceIndex index, unsigned port) const {
  const Device& device = topology_.devices[index];
  std::vector<Edge> planes;
  const auto add = [&](DeviceIndex at, const Port* its) {
    if (const auto edge = its != nullptr ? edge_at(topology_, at, *its) : std::nullopt) planes.push_back(*edge);
  };
  if (const auto chips = chips_of(device); !chips.empty()) {
    if (port > kCablesOfAChassis) return {};
    for (const DeviceIndex chip : chips) add(chip, topology_.devices[chip].find_port(port));
  } else if (!device.is_switch()) {
    for (const Port& its : device.ports) add(index, &its);
  } else if (const Port* own = device.find_port(port); own != nullptr && own->has_peer()) {
    const Device& peer = topology_.devices[own->peer];
    if (!peer.is_switch()) {
      for (const Port& its : peer.ports) add(own->peer, &its);
    }
  }
  // An older adapter has one link at such a port, and no planes.
  const bool has_planes =
      planes.size() > 1 ||
      (planes.size() == 1 && (is_one_plane(planes.front()) ||
                              (planes.front().near.device->chassis != 0 && planes.front().far.device->chassis != 0)));
  return has_planes ? planes : std::vector<Edge>();
}

Topology Chassis::folded() const {
  Topology folded = topology_;
  for (Device& device : folded.devices) {
    for (Port& port : device.ports) {
      if (!port.has_peer()) continue;
      const bool is_inner = (device.chassis != 0 || topology_.devices[port.peer].chassis != 0) &&
                            is_inner_link(device, port.number, topology_.devices[port.peer], port.peer_port);
      port.peer = is_inner ? Port::kNoPeer : first_chip(port.peer);
    }
    const bool has_planes = !device.is_switch() && !device.ports.empty() &&
                            (device.ports.size() > 1 || device.ports.front().rate == LinkRate{1, Speed::xdr});
    if (has_planes) {
      device.ports.resize(1);
      device.ports.front().number = 1;
    }
  }
  for (const auto& [guid, chips] : chips_) {
    Device& whole = folded.devices[chips.front()];
    for (const DeviceIndex chip : std::span(chips).subspan(1)) {
      for (const Port& port : std::exchange(folded.devices[chip].ports, {})) {
        Port* kept = whole.find_port(port.number);
        if (kept != nullptr && !kept->has_peer() && port.has_peer()) *kept = port;
      }
    }
  }
  return folded;
}

}  // namespace ibx
