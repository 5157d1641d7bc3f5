#pragma once

#include <array>
#include <map>

#include "infiniband_exporter/analysis/audit.h"
#include "infiniband_exporter/analysis/cabling.h"
#include "infiniband_exporter/analysis/options.h"
#include "infiniband_exporter/model/place.h"
#include "infiniband_exporter/state/local_cables.h"
#include "infiniband_exporter/state/memory.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::analysis {

// Whether one side of the world, the fabric or this host, can be judged.
struct Gate {
  enum class State : std::uint8_t {
    open,
    off,      // This process is not meant to judge it.
    blocked,  // It is, and cannot. What was found earlier stands.
  };

  State state = State::open;
  std::string reason{};

  bool is_open() const { return state == State::open; }
};

// One of this host's ports.
struct LocalEnd {
  const host::Device& device;
  const host::Port& port;
  const state::LocalPortRecord& record;

  Place place() const { return place_of(device, port); }

  // The settings and counters of an idle virtual function, or of a port that nothing uses, are no fault.
  bool carries_rdma_on_ethernet() const {
    return port.is_ethernet() && port.state == host::Port::kActive &&
           (record.is_vital ||
            (record.role == host::Role::virtual_port && record.has_carried_rdma && port.has_routable_gid()));
  }

  // At one member of its bond.
  Place place(const std::string& netdev) const {
    Place member = place();
    member.is_member = netdev != member.netdev;
    member.netdev = netdev;
    return member;
  }
};

// A link as the checks of counters see it: on the fabric, lost from it, or at one of this host's ports. There the two
// sides are the RDMA port and its Ethernet interface, which both count what happens at our end.
struct Cable {
  struct Side {
    const state::PortRecord* record = nullptr;  // Null if this process has no counters of that end.
    const Identity* device = nullptr;           // Null for a local port.
    unsigned port = 0;
  };

  Place place() const;
  Place::Key key() const;
  bool ends_at_adapter() const { return local == nullptr && !sides[1].device->is_switch(); }

  std::array<Side, 2> sides{};  // It is filed under the first.
  const LocalEnd* local = nullptr;
  const std::string* member = nullptr;  // Of the local port's bond.
  bool is_down = false;
  bool has_silent_end = false;
  bool lacks_counters = false;  // Of an end that this process should have read.
};

// A world, and what several checks need to have worked out about it. It points into the world.
class Scene {
 public:
  Scene(const state::World& judged, const state::History& past, const Options& thresholds,
        std::span<const Finding> standing, std::shared_ptr<const Audit> earlier_audit);
  Scene(const Scene&) = delete;

  const Topology& topology() const { return *world.topology; }
  bool owns(const Device& device) const { return world.watch.shard.owns(device); }

  std::span<const Link> all_links() const { return audit ? audit->links : std::span<const Link>(); }
  Cable cable_of(const Link& link) const;

  // It did not answer when it was last asked, or gave no port's error counters.
  bool is_silent(DeviceIndex index) const;

  // It is silent, and nothing else on the way to it explains that.
  bool is_dead(DeviceIndex index) const { return dead_[index]; }

  const state::World& world;
  const state::History& history;
  const Options& options;
  const Gate fabric;
  const Gate host;
  const std::shared_ptr<const Audit> audit;  // Null unless the fabric's gate is open.

  // These are empty while their gate is shut.
  std::vector<Link> restless_links;  // See restless.h. A check of state or counters need look at no others.
  std::map<Guid, std::vector<const LostLink*>> lost_switches;  // Vanished from beside a device that is still there.
  std::vector<LocalEnd> local_ports;
  std::vector<state::LocalCable> own_cables;     // Of the local ports that the host relies on.
  std::vector<Cable> lost_cables;                // Of links that the topology no longer has.
  std::vector<Cable> cables;                     // Of the restless links, of those that were lost, and of this host.
  std::vector<Place::Key> local_ports_in_sweep;  // The sweep reads their counters, so they are no cables of their own.
  std::optional<Cabling> cabling;                // With a plan.
  std::size_t switches_without_counters = 0;     // All that were asked, if each is alive and none answers PerfMgt.

 private:
  void find_lost_switches();
  void find_dead();
  std::vector<bool> find_reachable() const;
  void add_side(Cable& cable, std::size_t side, DeviceIndex index, std::uint8_t port) const;
  void add_fabric_cables();
  void add_local_cables();

  std::vector<bool> dead_;
};

}  // namespace ibx::analysis
