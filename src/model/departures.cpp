#include "infiniband_exporter/model/departures.h"

#include <algorithm>

namespace ibx {

const LostLink* Departures::find_link(Guid guid, std::uint8_t port) const {
  const auto place = [](const LostLink& link) { return std::pair(link.guid, link.port); };
  const auto found = std::ranges::lower_bound(links, std::pair(guid, port), {}, place);
  return found != links.end() && place(*found) == std::pair(guid, port) ? &*found : nullptr;
}

const VanishedDevice* Departures::find_device(Guid guid) const {
  const auto found =
      std::ranges::lower_bound(devices, guid, {}, [](const auto& device) { return device.identity.guid; });
  return found != devices.end() && found->identity.guid == guid ? &*found : nullptr;
}

bool Departures::is_filed_at_peer(const LostLink& link, const Topology& topology) const {
  return std::pair(link.peer.guid, link.peer_port) < std::pair(link.guid, link.port) && topology.find(link.peer.guid) &&
         find_link(link.peer.guid, link.peer_port) != nullptr;
}

}  // namespace ibx
