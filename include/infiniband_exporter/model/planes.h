#pragma once

#include <span>

#include "infiniband_exporter/model/place.h"

// On XDR a cable is four links, its planes, and a Q3400 switch is four chips, one for each plane.
namespace ibx {

inline constexpr unsigned kPlanes = 4;
inline constexpr unsigned kCablesOfAChassis = 144;  // A chip's higher ports are for management.

// What a chip of a Q3400 has in common with the other three. 0 for any other device.
Guid chassis_of(const Device& device);

// The chips of each chassis. It points into the topology.
class Chassis {
 public:
  explicit Chassis(const Topology& topology);

  const std::map<Guid, std::vector<DeviceIndex>>& all() const { return chips_; }
  // In the order of their planes. Empty for a device that is no chip.
  std::span<const DeviceIndex> chips_of(const Identity& device) const;
  // The chip that stands for the whole switch, which is its first. Any other device stands for itself.
  DeviceIndex first_chip(DeviceIndex index) const;
  // From 1. A chip without its plane in its name counts by its GUID.
  unsigned plane_of(DeviceIndex chip) const;
  std::optional<DeviceIndex> chip_of_plane(const Identity& device, unsigned plane) const;
  // Some chassis was found with several chips. Else discovery has stayed on the plane on which it began.
  bool spans_planes() const { return spans_planes_; }

  // The links that share a cable with the one at this port. Empty unless that cable has planes.
  std::vector<Edge> planes_at(DeviceIndex index, unsigned port) const;

  // Each chassis is its first chip there, and each cable one link. Devices keep their indexes.
  Topology folded() const;

 private:
  const Topology& topology_;
  std::map<Guid, std::vector<DeviceIndex>> chips_;
  bool spans_planes_ = false;
};

}  // namespace ibx
