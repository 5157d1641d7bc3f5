#pragma once

#include <functional>

#include "infiniband_exporter/state/world.h"

// The table of links. A link is one row, whichever sources report it: a discovery, a sweep, the registers, this host's
// sysfs, LLDP, a dump or the memory. Rows are put together when they are asked for, and point into their world.
namespace ibx::state {

// One of this host's ports, or one member of its bond.
struct OwnPort {
  explicit operator bool() const { return record != nullptr; }
  std::string member_name() const { return member != nullptr ? *member : ""; }  // As host::Port names its cables.
  bool is_ethernet() const { return port != nullptr && port->is_ethernet(); }
  bool has_link() const { return port != nullptr && port->has_link_on(member_name()); }
  Place place() const;  // With the switch port that LLDP has named.

  const AdapterRecord* adapter = nullptr;
  const LocalPortRecord* record = nullptr;
  const host::Port* port = nullptr;         // Null if the adapter is only remembered.
  const LocalCableRecord* cable = nullptr;  // Null for a virtual port, and for a bond as a whole.
  const std::string* member = nullptr;
};

struct LinkEnd {
  Guid guid() const { return device != nullptr ? device->guid : 0; }
  bool is_switch() const { return device != nullptr && device->is_switch(); }
  bool is_in_topology() const { return port != nullptr; }
  bool has_counters() const { return counters[0] != nullptr || counters[1] != nullptr; }
  CounterSet stuck_counters() const;
  std::uint64_t errors() const;  // Since the counters were last reset.
  const ModuleRecord* module() const { return registers != nullptr ? registers->find_module(number) : nullptr; }
  const PhyRecord* phy() const { return registers != nullptr ? registers->find_phy(number) : nullptr; }

  const Identity* device = nullptr;  // Null for an end that is on no fabric that this process knows.
  unsigned number = 0;
  DeviceIndex index = Port::kNoPeer;  // These two are set while the topology has this end.
  const Port* port = nullptr;
  OwnPort own{};  // Set if it is this host's.
  // Two sources can count at one end: a sweep and sysfs, or the RDMA port and its Ethernet interface.
  std::array<const PortRecord*, 2> counters{};
  const PhysicalRecord* registers = nullptr;
  bool lacks_counters = false;  // This process should have read them.
  bool is_silent = false;       // Its device did not answer when it was last asked.
};

struct Link {
  enum class Presence : std::uint8_t {
    up,
    down,
    lost,    // The topology had it, and has it no more.
    unknown  // At an adapter of this host that is only remembered, or reports no state.
  };

  const LinkEnd& near() const { return ends[0]; }
  const LinkEnd& far() const { return ends[1]; }
  bool is_up() const { return presence == Presence::up; }
  bool is_down() const { return presence == Presence::down || presence == Presence::lost; }
  bool is_on_fabric() const { return near().device != nullptr; }
  bool is_in_topology() const { return is_on_fabric() && presence != Presence::lost; }
  bool joins_switches() const { return far().is_switch(); }
  bool has_counters() const { return near().has_counters() || far().has_counters(); }
  bool has_silent_end() const { return near().is_silent || far().is_silent; }
  const OwnPort& own() const { return far().own ? far().own : near().own; }
  // The errors of both ends, if one of their counters of errors or link-downs is stuck. There were at least that many.
  std::optional<std::uint64_t> errors_if_stuck() const;

  Place place() const;
  Place::Key key() const;
  Place place_of_end(std::size_t side) const;

  // It is filed under the first: its switch port, or of two like ends the one with the lower GUID. Off the fabric, the
  // first is this host's port and the second is empty.
  std::array<LinkEnd, 2> ends{};
  Presence presence = Presence::unknown;
  LinkRate rate{};  // Of InfiniBand. A lost link has the one at which it last ran.
};

class LinkTable {
 public:
  using Visit = std::function<void(const Link&)>;

  // Without the fabric, each of this host's ports is a row of its own.
  LinkTable(const World& world, bool with_fabric);

  Link row_of(const Edge& edge) const;
  // The row at either of its ends. None if the topology has no peer there.
  std::optional<Link> find(Guid guid, unsigned port) const;

  // Each row is in exactly one of these three.
  void for_each_in_topology(const Visit& visit) const;
  std::vector<Link> lost() const;
  std::vector<Link> off_fabric() const;

  void for_each(const Visit& visit) const;
  // The rows that end at this host, on the fabric or off it.
  std::vector<Link> own() const;

  // Whether this process reads that set of registers at this end.
  bool reads_registers(const LinkEnd& end, RegisterSet set) const;

 private:
  void add_own_ports(const AdapterRecord& adapter, const LocalPortRecord& record);
  LinkEnd end_at(const Edge::End& end) const;
  void join_own_port(LinkEnd& end) const;
  std::optional<Link> row_of(const LostLink& lost) const;
  std::optional<Link> fabric_row_of(const OwnPort& own) const;

  const World& world_;
  const Topology* topology_;
  std::vector<OwnPort> own_ports_;
};

// This host's own cables, for those who ask of nothing else. Virtual ports and whole bonds have none.
std::vector<Link> own_cables(const World& world);

}  // namespace ibx::state
