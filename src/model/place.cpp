#include "infiniband_exporter/model/place.h"

namespace ibx {
namespace {

std::string with_label(unsigned port, const std::string& label) {
  return label.empty() ? std::to_string(port) : fmt::format("{} (label {})", port, label);
}

std::string name_in_text(const Place& place) {
  if (place.is_whole_host) return place.name.empty() ? "this host" : place.name;
  if (place.is_in_a_host()) return place.name.empty() ? place.device : place.name + " " + place.device;
  return place.guid == 0 && place.name.empty() ? "the fabric"
                                               : display_name(place.name, place.guid, place.has_namesake);
}

}  // namespace

// FNV-1a. These are stored, so it never changes.
Guid made_up_guid(MadeUp kind, std::string_view name) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const unsigned char letter : name) hash = (hash ^ letter) * 0x100000001b3U;
  return Guid{0xffff} << 48U | Guid{static_cast<std::uint8_t>(kind)} << 46U | (hash ^ hash >> 32U) % (Guid{1} << 46U);
}

Place::Key Place::key() const {
  Key key{guid, port, device, is_member ? netdev : ""};
  if (is_in_a_host()) key.guid = name.empty() ? 0 : made_up_guid(MadeUp::host, name);
  return key;
}

std::string_view Place::host() const {
  return is_in_a_host() || (is_made_up(guid) && guid == made_up_guid(MadeUp::host, name)) ? std::string_view(name) : "";
}

Place Place::near_end() const {
  return {.guid = guid,
          .port = port,
          .name = name,
          .device = device,
          .netdev = netdev,
          .is_member = is_member,
          .port_label = port_label,
          .has_namesake = has_namesake};
}

Place Place::far_end() const {
  return {.guid = peer_guid,
          .port = peer_port,
          .name = peer,
          .port_label = peer_port_label,
          .has_namesake = peer_has_namesake};
}

std::string Place::describe() const {
  std::string text = name_in_text(*this);
  if (port) text += " port " + with_label(*port, port_label);
  if (!netdev.empty()) text += fmt::format(" ({})", netdev);
  if (peer_guid != 0 || !peer.empty()) text += " to " + name_in_text(far_end());
  if (peer_is_switch && peer_port) text += " port " + with_label(*peer_port, peer_port_label);
  if (!peer_port && !peer_port_label.empty()) text += " port " + peer_port_label;
  return text;
}

std::string Place::brief() const {
  std::string text = name_in_text(*this);
  if (port) text += "/" + with_label(*port, port_label);
  if (!port && !port_label.empty()) text += "/" + port_label;
  if (is_member) text += fmt::format(" ({})", netdev);
  if (peer_port || !peer_port_label.empty()) text += " - " + far_end().brief();
  return text;
}

Place place_of(const Identity& device) {
  return {.guid = device.guid, .name = device.name, .has_namesake = device.has_namesake};
}

Place place_of(const Identity& device, unsigned port, const Identity* peer, unsigned peer_port) {
  Place place = place_of(device);
  place.port = port;
  place.port_label = device.label_of(port);
  if (peer == nullptr) return place;
  place.peer_guid = peer->guid;
  place.peer_port = peer_port;
  place.peer = peer->name;
  place.peer_is_switch = peer->is_switch();
  place.peer_port_label = peer->label_of(peer_port);
  place.peer_has_namesake = peer->has_namesake;
  return place;
}

bool is_filed_at(const Identity& device, unsigned port, const Identity& peer, unsigned peer_port) {
  return std::tuple(!device.is_switch(), device.guid, port) <= std::tuple(!peer.is_switch(), peer.guid, peer_port);
}

Place place_of_cable(const Identity& device, unsigned port, const Identity& peer, unsigned peer_port) {
  return is_filed_at(device, port, peer, peer_port) ? place_of(device, port, &peer, peer_port)
                                                    : place_of(peer, peer_port, &device, port);
}

Place place_of(const Edge& edge) {
  return place_of(*edge.near.device, edge.near.port->number, edge.far.device, edge.far.port->number);
}

Place place_of(const host::Device& device, const host::Port& port, const std::string& member) {
  return {.guid = port.guid.value_or(0),
          .port = port.number,
          .device = device.name,
          .netdev = member.empty() ? port.netdev : member,
          .is_member = !member.empty()};
}

}  // namespace ibx
