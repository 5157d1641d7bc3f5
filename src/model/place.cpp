#include "infiniband_exporter/model/place.h"

namespace ibx {
namespace {

std::string name_or_guid(const std::string& name, Guid guid) { return name.empty() ? format_guid(guid) : name; }

std::string subject_of(const Place& place) {
  if (place.is_local()) return place.is_whole_host ? "this host" : place.device;
  return place.guid == 0 && place.name.empty() ? "the fabric" : name_or_guid(place.name, place.guid);
}

}  // namespace

std::string Place::describe() const {
  std::string text = subject_of(*this);
  if (port) text += fmt::format(" port {}", *port);
  if (peer_guid != 0 || !peer.empty()) text += " to " + name_or_guid(peer, peer_guid);
  if (peer_is_switch && peer_port) text += fmt::format(" port {}", *peer_port);
  if (!netdev.empty()) text += fmt::format(" ({})", netdev);
  return text;
}

std::string Place::brief() const {
  std::string text = subject_of(*this);
  if (port) text += fmt::format("/{}", *port);
  if (peer_port) text += fmt::format(" - {}/{}", name_or_guid(peer, peer_guid), *peer_port);
  return text;
}

Place place_of(const Identity& device) { return {.guid = device.guid, .name = device.name}; }

Place place_of(const Identity& device, unsigned port, const Identity* peer, unsigned peer_port) {
  if (peer == nullptr) return {device.guid, port, device.name};
  return {device.guid, port, device.name, peer->guid, peer_port, peer->name, peer->is_switch()};
}

bool is_filed_at(const Identity& device, unsigned port, const Identity& peer, unsigned peer_port) {
  return std::tuple(!device.is_switch(), device.guid, port) <= std::tuple(!peer.is_switch(), peer.guid, peer_port);
}

Place place_of_cable(const Identity& device, unsigned port, const Identity& peer, unsigned peer_port) {
  return is_filed_at(device, port, peer, peer_port) ? place_of(device, port, &peer, peer_port)
                                                    : place_of(peer, peer_port, &device, port);
}

Place place_of(const Link& link) {
  return place_of(*link.near.device, link.near.port->number, link.far.device, link.far.port->number);
}

Place place_of(const host::Device& device, const host::Port& port) {
  return {.guid = port.guid.value_or(0), .port = port.number, .device = device.name, .netdev = port.netdev};
}

}  // namespace ibx
