#pragma once

#include <vector>

#include "infiniband_exporter/model/topology.h"

namespace ibx {

// A port that had a peer earlier and has none now.
struct LostLink {
  Guid guid = 0;
  std::uint8_t port = 0;
  Identity peer{};
  std::uint8_t peer_port = 0;
  Time since{};
  LinkRate rate{};  // When it was last up.
};

struct VanishedDevice {
  Identity identity{};
  Time since{};
};

// A link that has been slower ever since the device at its far end was replaced.
struct SlowedLink {
  Guid guid = 0;
  std::uint8_t port = 0;
  Guid peer = 0;
  LinkRate former_rate{};
  Time since{};
};

// Another device of the same type has taken over the cables of one that is gone.
struct Replacement {
  Identity old_device{};
  Identity new_device{};
};

// What the fabric had, and has no more.
struct Departures {
  std::vector<LostLink> links{};          // By GUID and port.
  std::vector<VanishedDevice> devices{};  // By GUID.

  std::vector<SlowedLink> slowed_links{};

  const LostLink* find_link(Guid guid, std::uint8_t port) const;
  const VanishedDevice* find_device(Guid guid) const;

  // A link between two switches that are both still there is remembered at both ends, and reported at the lower.
  bool is_filed_at_peer(const LostLink& link, const Topology& topology) const;
};

}  // namespace ibx
