#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "infiniband_exporter/base/time.h"
#include "infiniband_exporter/model/link.h"
#include "infiniband_exporter/model/panel.h"

namespace ibx {

using Guid = std::uint64_t;
using Lid = std::uint16_t;
using DeviceIndex = std::uint32_t;
using PortId = std::pair<Guid, std::uint8_t>;

std::string format_guid(Guid guid);  // "0x" and 16 lower-case digits.

constexpr bool is_unicast(Lid lid) { return lid >= 1 && lid <= 0xbfff; }

inline constexpr std::size_t kMostHops = 62;  // A directed route holds 63, and one is kept for probing a peer.

enum class NodeType : std::uint8_t { hca = 1, sw = 2, router = 3 };  // As in NodeInfo.
std::string_view to_string(NodeType type);                           // "CA", "SW" or "RT".

enum class PortState : std::uint8_t { unknown, down, initializing, active };  // Armed counts as initializing.

// From its number in PortInfo, which sysfs and ibdiagnet use too.
constexpr PortState port_state_of(std::uint64_t number) {
  if (number == 0) return PortState::unknown;
  if (number == 1) return PortState::down;
  return number >= 4 ? PortState::active : PortState::initializing;
}
std::string_view to_string(PortState state);

constexpr bool has_link(PortState state) { return state == PortState::initializing || state == PortState::active; }

struct Port {
  static constexpr DeviceIndex kNoPeer = ~DeviceIndex{0};

  std::uint8_t number = 0;
  PortState state = PortState::unknown;
  LinkRate rate{};  // Unknown without a link.
  LinkModes enabled{};
  LinkModes supported{};
  std::uint8_t data_lanes = 0;  // Virtual lanes in use; 0 if unknown.
  bool peer_is_silent = false;  // The link is up, but the far end ignores discovery.
  std::uint8_t peer_port = 0;
  DeviceIndex peer = kNoPeer;

  bool has_peer() const { return peer != kNoPeer; }
  bool operator==(const Port&) const = default;
};

// A device's name in a text: "ib-leaf-r03" for the managed switch "MF0;ib-leaf-r03:MQM8700/U1", and with its GUID if
// another device has the same.
std::string display_name(std::string_view name, Guid guid, bool has_namesake);

struct Identity {
  NodeType type = NodeType::hca;
  Guid guid = 0;              // The port GUID.
  Guid node_guid = 0;         // 0 if unknown.
  std::string description{};  // Untrusted bytes, as the node gave them.
  std::string name{};         // The name map's entry, or else the trimmed description. Valid UTF-8.

  // These three follow from the whole device and the whole fabric; Topology::mark_devices() sets them.
  Panel panel = Panel::numbered;
  bool has_namesake = false;
  bool is_built_in = false;
  std::shared_ptr<const std::map<unsigned, std::string>>
      labels{};  // By port, where a dump reports them. They overrule the panel.
  // For a chip that carries one plane of an XDR switch: what all its chips have in common. Topology::finish() sets it.
  Guid chassis = 0;

  bool is_switch() const { return type == NodeType::sw; }
  bool is_aggregation_node() const;  // What a SHARP switch has inside. It looks like an adapter, and has no cable.
  bool is_host() const { return type == NodeType::hca && !is_aggregation_node(); }
  std::string display_name() const;
  std::string label_of(unsigned port) const;  // Empty where it is the port's number.
  std::optional<std::uint8_t> port_labelled(std::string_view label) const;

  // "node00030" for "node00030 mlx5_0". Empty for a switch, and for an adapter that still has its firmware's name.
  std::string_view host_name() const;

  bool operator==(const Identity&) const = default;
};

// A switch, or one port of an HCA or router. A port with planes (XDR) has one of `ports` for each.
struct Device : Identity {
  Lid lid = 0;
  std::uint8_t lmc = 0;
  std::uint16_t model = 0;  // NodeInfo's DeviceID.
  bool runs_subnet_manager = false;
  bool has_extended_port_info = false;
  bool repeats_guid = false;                         // An earlier device has this GUID, and has its series.
  std::optional<std::vector<std::uint8_t>> route{};  // Exit ports from the local port to here.
  std::vector<Port> ports{};                         // External ports, by number.
  Guid system_guid = 0;                              // 0 if unknown.

  const Port* find_port(std::uint8_t number) const;
  Port* find_port(std::uint8_t number);
  bool operator==(const Device&) const = default;
};

// How requests other than SMPs leave the local port.
struct Partition {
  static constexpr std::uint16_t kFullMember = 0x8000;
  static constexpr std::uint16_t kDefault = 0xffff;

  std::uint16_t p_key = kDefault;
  std::uint16_t index = 0;  // In the port's table.
  std::uint8_t service_level = 0;

  bool operator==(const Partition&) const = default;
};

// The local port that the fabric is seen from.
struct LocalPort {
  std::string device{};
  std::string smp_device{};  // Differs from `device` where SMPs have their own, which takes directed routes only.
  std::uint8_t number = 0;
  std::uint8_t smp_number = 0;
  Partition partition{};

  bool is_split() const { return smp_device != device; }
  bool is_same_port(const LocalPort& other) const { return device == other.device && number == other.number; }
  bool operator==(const LocalPort&) const = default;
};

// A peer that ignores discovery, as the subnet manager's records name it.
struct SilentPeer {
  Guid guid = 0;
  std::uint8_t port = 0;
  Identity peer{};
  std::uint8_t peer_port = 0;
  bool refuses_key = false;  // It answers PerfMgt, so it is alive, and its M_Key is another than ours.
};

// The peer of this port answers with a GUID that was found at another place too.
struct GuidClash {
  Guid guid = 0;
  std::uint8_t port = 0;
  Guid claimed = 0;
};

// One discovery of a fabric, or an update of one. It is shared as const from then on.
struct Topology {
  std::vector<Device> devices;  // By GUID.
  LocalPort local_port;
  std::optional<DeviceIndex> local_device;
  Lid sm_lid = 0;  // As the local port knows it.
  std::vector<SilentPeer> silent_peers;
  std::vector<GuidClash> guid_clashes;
  Time started_at{};
  Time discovered_at{};
  Time updated_at{};                 // When the latest look began, at the whole or at some ports.
  std::map<PortId, Time> looked_at;  // The ports that were looked at since the whole discovery.
  bool awaits_discovery = false;     // More has changed than those looks could settle.

  // Places that discovery could not read, and lines of ibnetdiscover that made no sense. It may lack devices then.
  unsigned blind_spots = 0;

  std::optional<DeviceIndex> find(Guid guid) const;
  const Port* find_port(Guid guid, std::uint8_t number) const;
  std::size_t silent_peer_count() const;
  bool refuses_key(Guid peer) const;
  Time seen_at(DeviceIndex device, std::uint8_t port) const;  // What it says of the port is no older.

  // Call once all devices are added: sorts them, marks repeated GUIDs and works out the routes.
  void finish();
  void find_routes();
  // Removes the other devices, to which no port may lead. Call finish() afterwards.
  void keep_only(const std::vector<bool>& stays);
  // Call whenever the names have been set.
  void mark_devices();
};

// A link to an aggregation node, or one of those by which the chips of a chassis are managed. Neither is a cable.
bool is_inner_link(const Identity& device, unsigned port, const Identity& peer, unsigned peer_port);

// Two ports that the topology joins. It points into the topology. All that is known of that cable is in its
// state::Link.
struct Edge {
  struct End {
    DeviceIndex index = 0;
    const Device* device = nullptr;
    const Port* port = nullptr;
  };

  End near;  // Where it is filed: its switch port, or of two, the one with the lower GUID.
  End far;
};

// The edge at a port, whichever of its ends that is. None without a peer, and inside a switch.
std::optional<Edge> edge_at(const Topology& topology, DeviceIndex index, const Port& port);

// Each edge once, and so not those inside a switch.
std::vector<Edge> edges_of(const Topology& topology);

}  // namespace ibx
