#pragma once

#include "infiniband_exporter/model/host.h"
#include "infiniband_exporter/sources/host/directory.h"

// Readers of /sys/class/net, given as `net`.
namespace ibx::host {

// Follows VLANs down to the interface that carries them: a physical one, or a bond.
std::string base_interface(const Directory& net, std::string netdev);

std::optional<Bond> read_bond(const Directory& net, const std::string& netdev);

bool is_backup_in_bond(const Directory& net, const std::string& netdev);

Wire read_wire(const Directory& net, const std::string& netdev);

// Fills in the VRF and the settings of ARP. `settings` is /proc/sys/net/ipv4/conf.
void read_arp_settings(const Directory& net, const Directory& settings, InterfaceAddress& address);

// An adapter with several planes has a dozen Ethernet ports, and only those with an interface of their own are uplinks.
void find_unused_planes(Device& device);

// The interfaces in an adapter's `device/net`. There can be hundreds, and as many ports, so each is read once.
class AdapterInterfaces {
 public:
  explicit AdapterInterfaces(const Directory& adapter_net);

  // IPoIB children come last.
  std::vector<std::string> of(const Port& port) const;

  // In switchdev mode every port but the uplink's stands for a function.
  bool has_representors() const { return has_representors_; }

  bool has(const std::string& netdev) const { return own_.contains(netdev); }  // And it is no representor.

 private:
  std::set<std::string> own_;
  using Name = std::pair<bool, std::string>;  // Whether it is a child, and its name.

  std::multimap<std::uint64_t, Name> by_guid_;
  std::multimap<std::uint64_t, std::pair<Name, bool>> by_port_;  // With whether it has a GUID.
  bool has_representors_ = false;
};

std::optional<IpoibInterface> read_ipoib(const Directory& net, const std::string& netdev);

}  // namespace ibx::host
