#pragma once

#include <set>

#include "infiniband_exporter/model/planes.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::state {

// The planes of one XDR cable, as far as they are up.
struct CablePlanes {
  LinkRate rate() const;  // Of the planes that are up, together.

  // Where the whole cable is filed: at the first chip of each chassis.
  Place place{};
  std::vector<Edge> up{};    // In the order of the planes.
  std::vector<Edge> down{};  // Those that the topology still has.
  // The planes without a link for which the cable itself is to blame, and not a chip that is silent or missing.
  std::vector<unsigned> lost{};
};

// It points into the world, which must have a topology.
class XdrCables {
 public:
  explicit XdrCables(const World& world) : world_(world), chassis_(*world.topology) {}

  const Chassis& chassis() const { return chassis_; }

  // The cable at a port of any of its planes. None if it has no planes, or none that the topology still has.
  std::optional<CablePlanes> at(Guid guid, unsigned port) const;
  // What the places of one cable, or of one chassis, have in common, also if it is gone. None for any other place.
  std::optional<Place::Key> id_of(const Place& place) const;
  // Of the rows of each cable's planes, it keeps the first. `place_of` gives a row's Place.
  template <class Row, class PlaceOf>
  void keep_one_row_for_a_cable(std::vector<Row>& rows, PlaceOf place_of) const {
    std::set<Place::Key> listed;
    std::erase_if(rows, [&](const Row& row) {
      const auto id = id_of(place_of(row));
      return id && !listed.insert(*id).second;
    });
  }
  // Each cable once.
  void for_each(const std::function<void(const CablePlanes&)>& visit) const;
  // Its chassis has no chip for that plane that answers.
  bool lacks_chip(const Identity& device, unsigned plane) const;

 private:
  Guid chassis_at(Guid guid) const;

  const World& world_;
  Chassis chassis_;
};

}  // namespace ibx::state
