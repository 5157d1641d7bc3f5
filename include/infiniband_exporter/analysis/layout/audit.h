#pragma once

#include "infiniband_exporter/state/world.h"

// Where a device differs from similar ones.
namespace ibx::analysis {

struct Rails {
  struct Misplaced {
    DeviceIndex adapter = 0;
    DeviceIndex leaf = 0;                  // Where it belongs.
    unsigned similar = 0;                  // Adapters of its name that are there.
    std::optional<DeviceIndex> partner{};  // The adapter with whose cable it has changed places.
  };
  struct Lack {
    std::vector<DeviceIndex> adapters{};  // Those that the host has.
    std::string rail{};                   // What similar hosts call the one that it lacks.
    std::optional<DeviceIndex> leaf{};    // None if that leaf is not on the fabric.
    std::optional<unsigned> port{};       // A free one at that leaf, if the host has the same at its other leaves.
  };

  std::vector<Misplaced> misplaced;
  std::vector<Lack> lacks;
  std::vector<bool> is_judged;  // By DeviceIndex: adapters whose host has enough similar hosts.
};

struct Uplinks {
  struct Shortfall {
    DeviceIndex device = 0;
    unsigned links = 0;
    unsigned count = 0;  // How many uplinks of the usual rate those are worth.
    unsigned usual = 0;
    unsigned similar = 0;
    bool may_be_by_design = false;
    // Its free ports at which the nearest similar switch has an uplink, and where that leads.
    std::vector<std::pair<unsigned, DeviceIndex>> free_ports{};
  };

  std::vector<Shortfall> shortfalls;
  std::vector<std::vector<DeviceIndex>> kinds;  // Each has switches that were compared with one another.
};

// Adapters of one host that cannot reach those of the same name on similar hosts.
struct IsolatedAdapters {
  std::vector<DeviceIndex> adapters{};
  DeviceIndex like = 0;
};

// A link that runs slower than it could, or than similar links.
struct SlowLink {
  Edge link{};
  std::string evidence{};
};

struct RateAudit {
  std::vector<SlowLink> slow{};
  // Links that are slower than most, where nothing tells whether that is their design.
  std::set<PortId> undecided{};
};

// What follows from the topology alone. It is made once for each, so that it costs a scrape nothing.
struct Audit {
  std::shared_ptr<const Topology> topology{};
  std::shared_ptr<const Inventory> inventory{};
  RateAudit rates{};

  // These are the first shard's, and empty in the others.
  std::vector<std::pair<const Device*, const Device*>> shared_lids{};  // A device, and the one whose LID it has too.
  Rails rails{};
  Uplinks uplinks{};
  std::vector<IsolatedAdapters> isolations{};
};

// Returns `earlier` if that is still right, and null while the fabric cannot be read.
std::shared_ptr<const Audit> audit_of(const state::World& world, std::shared_ptr<const Audit> earlier);

RateAudit audit_rates(const Topology& topology);
Rails find_rails(const Topology& topology);
Uplinks find_uplinks(const Topology& topology);
std::vector<IsolatedAdapters> find_isolated_adapters(const Topology& topology, const Inventory& inventory);

// "31 similar hosts have their mlx5_3 at leaf0003".
std::string describe_similar_hosts(const Topology& topology, const Rails::Misplaced& misplaced);

// "mlx5_3" for "node00030 mlx5_3".
std::string_view rail_of(const Identity& adapter);

// The lacks that no plan overrules, and that no finding about a lost link or switch reports already.
std::vector<const Rails::Lack*> unreported_lacks(const state::World& world, const Rails& rails);

}  // namespace ibx::analysis
