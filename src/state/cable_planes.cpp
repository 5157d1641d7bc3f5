#include "infiniband_exporter/state/cable_planes.h"

#include <bitset>

namespace ibx::state {

LinkRate CablePlanes::rate() const {
  LinkRate sum;
  for (const Edge& plane : up)
    sum = {static_cast<std::uint8_t>(sum.lanes + plane.near.port->rate.lanes), plane.near.port->rate.speed};
  return sum;
}

bool XdrCables::lacks_chip(const Identity& device, unsigned plane) const {
  if (chassis_.chips_of(device).empty()) return false;
  const auto chip = chassis_.chip_of_plane(device, plane);
  return !chip || (world_.devices[*chip] && world_.devices[*chip]->is_silent());
}

std::optional<CablePlanes> XdrCables::at(Guid guid, unsigned port) const {
  const Topology& topology = *world_.topology;
  const auto index = topology.find(guid);
  const std::vector<Edge> planes = index ? chassis_.planes_at(*index, port) : std::vector<Edge>();
  if (planes.empty()) return std::nullopt;
  const auto& [near, far] = planes.front();
  const Device& first = topology.devices[chassis_.first_chip(near.index)];
  const Device& second = topology.devices[chassis_.first_chip(far.index)];
  CablePlanes cable{place_of_cable(first, near.port->number, second, second.is_switch() ? far.port->number : 1)};
  std::bitset<256> has_link;
  for (const Edge& plane : planes) {
    const bool is_down = world_.is_down(plane);
    (is_down ? cable.down : cable.up).push_back(plane);
    has_link[plane.near.device->chassis != 0 ? chassis_.plane_of(plane.near.index) : plane.far.port->number] = !is_down;
  }
  for (unsigned plane = 1; plane <= kPlanes; ++plane) {
    if (!has_link[plane] && !lacks_chip(first, plane) && !lacks_chip(second, plane)) cable.lost.push_back(plane);
  }
  return cable;
}

Guid XdrCables::chassis_at(Guid guid) const {
  if (const auto index = world_.topology->find(guid)) return world_.topology->devices[*index].chassis;
  const VanishedDevice* vanished = world_.departures->find_device(guid);
  if (vanished != nullptr) return vanished->identity.chassis;
  if (!world_.plan_match) return 0;
  const auto planned = std::ranges::find(world_.plan_match->absent, guid, &Identity::guid);
  return planned != world_.plan_match->absent.end() ? planned->chassis : 0;
}

std::optional<Place::Key> XdrCables::id_of(const Place& place) const {
  if (place.is_in_a_host() || place.guid == 0) return std::nullopt;
  const Guid own = chassis_at(place.guid);
  if (own != 0 && place.port.value_or(0) <= kCablesOfAChassis) {
    const Guid other = place.peer_is_switch ? chassis_at(place.peer_guid) : 0;
    return std::min(Place::Key{own, place.port},
                    other != 0 ? Place::Key{other, place.peer_port} : Place::Key{~Guid{0}});
  }
  // At any other switch, the planes of an adapter's cable have that adapter in common.
  if (!place.port || place.peer_is_switch || place.peer_guid == 0) return std::nullopt;
  const LostLink* lost = world_.departures->find_link(place.guid, *place.port);
  const bool is_plane = at(place.guid, *place.port) || (lost != nullptr && lost->rate == LinkRate{1, Speed::xdr});
  return is_plane ? std::optional(Place::Key{place.peer_guid, 0}) : std::nullopt;
}

void XdrCables::for_each(const std::function<void(const CablePlanes&)>& visit) const {
  const std::vector<Device>& devices = world_.topology->devices;
  for (const auto& [guid, chips] : chassis_.all()) {
    const Guid first = devices[chips.front()].guid;
    for (unsigned port = 1; port <= kCablesOfAChassis; ++port) {
      if (const auto cable = at(first, port); cable && cable->place.key() == Place::Key{first, port}) visit(*cable);
    }
  }
  for (const Device& device : devices) {
    const Port* port = device.is_switch() || device.ports.empty() ? nullptr : &device.ports.front();
    if (port == nullptr || !port->has_peer() || (device.ports.size() == 1 && port->rate.speed != Speed::xdr) ||
        devices[port->peer].chassis != 0)
      continue;
    if (const auto cable = at(device.guid, port->number)) visit(*cable);
  }
}

}  // namespace ibx::state
