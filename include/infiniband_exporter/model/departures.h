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
};

struct VanishedDevice {
  Identity identity{};
  Time since{};
};

// What the fabric had, and has no more. The store keeps it, and drops each entry at its time.
struct Departures {
  std::vector<LostLink> links;          // By GUID and port.
  std::vector<VanishedDevice> devices;  // By GUID.

  const LostLink* find_link(Guid guid, std::uint8_t port) const;
  const VanishedDevice* find_device(Guid guid) const;

  // A link between two switches that are both still there is remembered at both ends, and reported at the lower.
  bool is_filed_at_peer(const LostLink& link, const Topology& topology) const;
};

}  // namespace ibx
