#pragma once

#include <optional>
#include <string>

#include "infiniband_exporter/model/host.h"
#include "infiniband_exporter/model/topology.h"

namespace ibx {

// Where a finding or an event is. Fields that do not apply are empty or 0; names are untrusted.
struct Place {
  Guid guid = 0;
  std::optional<unsigned> port{};
  std::string name{};
  Guid peer_guid = 0;
  std::optional<unsigned> peer_port{};
  std::string peer{};
  bool peer_is_switch = false;
  std::string device{};  // One of this host's adapters. With a `name`, one of that host's.
  std::string netdev{};
  bool is_member = false;  // `netdev` is one of several under the port.
  bool is_whole_host = false;
  std::string port_label{};       // On the front panel, where that does not show the port's number.
  std::string peer_port_label{};  // An Ethernet switch's port has this, and no number.
  bool has_namesake = false;
  bool peer_has_namesake = false;

  // The part that does not move: names, peers, and a local port's GUID and interface can change while a finding stands.
  struct Key {
    Guid guid = 0;
    std::optional<unsigned> port{};
    std::string device{};
    std::string netdev{};

    auto operator<=>(const Key&) const = default;
  };

  Key key() const;
  bool is_in_a_host() const { return !device.empty() || is_whole_host; }
  bool is_local() const { return is_in_a_host() && name.empty(); }
  // The other host whose daemon has reported it. Empty for a place of this host or of the fabric.
  std::string_view host() const;

  // Each is one port, without its peer.
  Place near_end() const;
  Place far_end() const;
  std::string describe() const;  // "leaf0003 port 7 to node00042 mlx5_0"
  std::string brief() const;     // "leaf0002/10 - spine0000/11"
  auto operator<=>(const Place&) const = default;
};

// What no fabric has a GUID for gets one that is made from its name. No real GUID begins with 0xffff.
enum class MadeUp : std::uint8_t { chassis, host, adapter, ethernet_switch };
Guid made_up_guid(MadeUp kind, std::string_view name);
inline bool is_made_up(Guid guid) { return guid >> 48U == 0xffff; }

Place place_of(const Identity& device);
Place place_of(const Identity& device, unsigned port, const Identity* peer = nullptr, unsigned peer_port = 0);
// A cable has one place, whichever end reports it: its switch port, or of two like ends the one with the lower GUID.
bool is_filed_at(const Identity& device, unsigned port, const Identity& peer, unsigned peer_port);
Place place_of_cable(const Identity& device, unsigned port, const Identity& peer, unsigned peer_port);
Place place_of(const Edge& edge);
// `member` is one of the interfaces of the port's bond.
Place place_of(const host::Device& device, const host::Port& port, const std::string& member = "");

}  // namespace ibx
