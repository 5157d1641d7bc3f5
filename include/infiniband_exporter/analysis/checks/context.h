#pragma once

#include <array>
#include <map>

#include "infiniband_exporter/analysis/checks/options.h"
#include "infiniband_exporter/analysis/checks/pass.h"
#include "infiniband_exporter/analysis/layout/audit.h"
#include "infiniband_exporter/analysis/layout/cabling.h"
#include "infiniband_exporter/model/place.h"
#include "infiniband_exporter/state/cable_planes.h"
#include "infiniband_exporter/state/links.h"
#include "infiniband_exporter/state/memory.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::analysis {

// Whether the fabric, or this host, has been read well enough to run its checks.
struct Readiness {
  enum class State : std::uint8_t {
    ready,
    off,      // This process is not meant to judge it.
    blocked,  // It is, and cannot. What was found earlier stands.
  };

  State state = State::ready;
  std::string reason{};

  bool is_ready() const { return state == State::ready; }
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
           (record.is_needed ||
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

// A world, and what several checks need to have worked out about it. It points into the world.
class CheckContext {
 public:
  CheckContext(const state::World& judged, const state::History& past, const Options& thresholds,
               std::span<const Finding> standing, std::shared_ptr<const Audit> earlier_audit, const Pass* earlier_pass);
  CheckContext(const CheckContext&) = delete;

  const Topology& topology() const { return *world.topology; }
  bool owns(const Device& device) const { return world.watch.shard.owns(device); }

  // It did not answer when it was last asked, or gave no port's error counters.
  bool is_silent(DeviceIndex index) const;

  // It is silent, and nothing else on the way to it explains that.
  bool is_dead(DeviceIndex index) const { return dead_[index]; }

  // All rows of the table, but for this host's ports that it does not rely on. They are made when first asked for.
  const std::vector<state::Link>& all_links() const;

  const state::World& world;
  const state::History& history;
  const Options& options;
  const Readiness fabric;
  const Readiness host;
  const std::shared_ptr<const Audit> audit;  // Null unless the fabric is ready.

  const state::LinkTable table;  // It has the fabric's rows only while that is ready.

  std::shared_ptr<Pass> pass;
  // The rows with an end that the pass visits, and all that are not in the topology.
  std::vector<state::Link> visited_links;
  // Those of them that a check of states or counters must look at. See changed_links.h.
  std::vector<state::Link> changed_links;
  // Ports of this host whose link is one of the fabric's, and has its findings there.
  std::vector<Place::Key> own_ports_on_fabric;
  std::map<Guid, std::vector<const LostLink*>> lost_switches;  // Vanished from beside a device that is still there.
  std::vector<LocalEnd> local_ports;

  std::optional<state::XdrCables> xdr;        // While the fabric is ready.
  std::optional<Cabling> cabling;             // With a plan.
  std::size_t switches_without_counters = 0;  // All that were asked, if each is alive and none answers PerfMgt.

 private:
  void find_lost_switches();
  void find_dead();
  std::vector<bool> find_reachable() const;
  void add_links(std::span<const Finding> standing, const Pass* earlier_pass);

  std::vector<bool> dead_;
  mutable std::vector<state::Link> all_links_;
};

}  // namespace ibx::analysis
