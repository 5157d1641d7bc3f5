#pragma once

#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/state/local_cables.h"

// What the lists of cables and of links have in common.
namespace ibx::api {

// It points into a world.
struct ListedCable {
  struct End {
    Guid guid = 0;
    unsigned port = 0;
    const Identity* device = nullptr;
  };

  Place place() const {
    return own ? own->place : place_of(*ends[0].device, ends[0].port, ends[1].device, ends[1].port);
  }
  Place end(std::size_t side) const;

  std::array<End, 2> ends{};
  LinkRate rate{};
  bool is_down = false;
  std::shared_ptr<const state::LocalCable> own{};  // Set, in place of `ends`, for a cable of this host.
};

// Those that are up, and those that the world remembers.
std::vector<ListedCable> list_cables(const state::World& world);
// Those of this host's ports that have ever had a link.
std::vector<ListedCable> list_own_cables(const state::World& world);
// `type`, `length_meters`, `rate`, `state` and `ends`. With `with_last_known`, also what is no longer current.
Json cable_json(const state::World& world, const ListedCable& cable, bool with_last_known = false);

}  // namespace ibx::api
