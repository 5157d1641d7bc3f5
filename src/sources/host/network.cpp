#include "infiniband_exporter/sources/host/network.h"

#include <net/if.h>

#include <algorithm>

#include "infiniband_exporter/base/text.h"

namespace ibx::host {
namespace {

constexpr std::uint64_t kInfiniBandHardware = 32;
constexpr int kDeepestStack = 8;

// Bonding's files read "802.3ad 4".
std::string first_word(std::string_view text) { return std::string(next_word(text)); }

BondMember read_member(const Directory& net, const std::string& netdev, const Bond& bond,
                       std::optional<std::uint64_t> bond_aggregator) {
  const Directory directory = net / netdev / "bonding_slave";
  BondMember member{netdev};
  member.link_failures = directory.number("link_failure_count");
  if (const auto megabits = net.number(netdev + "/speed"))
    member.bytes_per_second = static_cast<double>(*megabits) * 1e6 / 8;
  if (bond.uses_lacp()) {
    member.aggregator = directory.number("ad_aggregator_id");
    member.actor_state = directory.number("ad_actor_oper_port_state");
    member.partner_state = directory.number("ad_partner_oper_port_state");
  }
  const std::string link = directory.text("mii_status");
  const std::string state = directory.text("state");
  if (!link.empty()) member.link_up = link == "up";
  const bool outside_aggregator = bond_aggregator && member.aggregator && member.aggregator != bond_aggregator;
  if (member.link_up == false || outside_aggregator) {
    member.active = false;
  } else if (member.link_up && !state.empty()) {
    member.active = state == "active";
  }
  return member;
}

std::optional<std::uint64_t> guid_in_address(std::string address) {
  constexpr std::size_t kGuidDigits = 16;
  std::erase(address, ':');
  return address.size() > kGuidDigits ? parse_hex(address.substr(address.size() - kGuidDigits)) : std::nullopt;
}

}  // namespace

std::string base_interface(const Directory& net, std::string netdev) {
  for (int depth = 0; depth < kDeepestStack && !net.has(netdev + "/bonding"); ++depth) {
    std::vector<std::string> lower = (net / netdev).list();
    std::erase_if(lower, [](const std::string& name) { return !name.starts_with("lower_"); });
    if (lower.size() != 1) break;
    netdev = lower.front().substr(std::string_view("lower_").size());
  }
  return netdev;
}

std::optional<Bond> read_bond(const Directory& net, const std::string& netdev) {
  const Directory directory = net / netdev / "bonding";
  if (!directory) return std::nullopt;
  Bond bond{netdev, first_word(directory.text("mode")), first_word(directory.text("xmit_hash_policy"))};
  const auto aggregator = directory.number("ad_aggregator");
  const std::string members = directory.text("slaves");
  std::string_view rest = members;
  for (std::string_view name = next_word(rest); !name.empty(); name = next_word(rest)) {
    bond.members.push_back(read_member(net, std::string(name), bond, aggregator));
  }
  return bond;
}

bool is_backup_in_bond(const Directory& net, const std::string& netdev) {
  return net.text(netdev + "/bonding_slave/state") == "backup" &&
         first_word(net.text(net.link_target(netdev + "/master") + "/bonding/mode")) == "active-backup";
}

Wire read_wire(const Directory& net, const std::string& netdev) {
  const Directory directory = net / netdev;
  return {netdev, directory.number("carrier_up_count"), directory.number("carrier_down_count"),
          directory.number("statistics/rx_crc_errors")};
}

void read_arp_settings(const Directory& net, const Directory& settings, InterfaceAddress& address) {
  const std::string master = net.link_target(address.netdev + "/master");
  if (!master.empty() && net.text(master + "/uevent").find("DEVTYPE=vrf") != std::string::npos) address.vrf = master;
  bool is_known = true;
  const auto in_force = [&](const std::string& name) {
    const auto own = settings.number(address.netdev + "/" + name);
    const auto all = settings.number("all/" + name);
    is_known = is_known && own && all;
    return std::max(own, all).value_or(0);
  };
  address.arp = {in_force("arp_ignore"), in_force("arp_announce"), in_force("arp_filter"), in_force("rp_filter")};
  if (!is_known) address.arp.reset();
}

void find_unused_planes(Device& device) {
  const auto is_uplink = [](const Port& port) { return !port.gids.empty() && !port.gids.front().netdev.empty(); };
  if (device.ports.size() <= 2) return;
  std::set<std::string> of_uplinks;
  for (const Port& port : device.ports) {
    if (is_uplink(port)) of_uplinks.insert(port.netdev);
  }
  for (Port& port : device.ports) {
    // Every plane's interface may call itself the first port, so a port without GIDs can have been given another's.
    if (!port.is_ethernet() || port.state != Port::kDown || is_uplink(port) || of_uplinks.empty() ||
        (!port.netdev.empty() && !of_uplinks.contains(port.netdev)))
      continue;
    port.is_unused_plane = true;
    port.netdev.clear();
    port.netdev_mtu.reset();
    port.wires.clear();
    port.addresses.clear();
    if (port.roce) port.roce->links.clear();
  }
}

AdapterInterfaces::AdapterInterfaces(const Directory& adapter_net) {
  for (const std::string& netdev : adapter_net.list()) {
    const Directory directory = adapter_net / netdev;
    if (directory.text("phys_port_name").find("pf") != std::string::npos) {  // "pf0vf3"; an uplink is "p0".
      has_representors_ = true;
      continue;
    }
    const Name name{directory.has("parent"), netdev};
    const auto guid = guid_in_address(directory.text("address"));
    if (guid) by_guid_.emplace(*guid, name);
    own_.insert(netdev);
    by_port_.emplace(directory.number("dev_port").value_or(0) + 1, std::pair(name, guid.has_value()));
  }
}

std::vector<std::string> AdapterInterfaces::of(const Port& port) const {
  std::set<Name> found;
  for (auto [entry, end] = by_guid_.equal_range(port.guid.value_or(0)); port.guid && entry != end; ++entry)
    found.insert(entry->second);
  for (auto [entry, end] = by_port_.equal_range(port.number); entry != end; ++entry) {
    if (!port.guid || !entry->second.second) found.insert(entry->second.first);
  }
  std::vector<std::string> names;
  names.reserve(found.size());
  for (const auto& [is_child, name] : found) names.push_back(name);
  return names;
}

std::optional<IpoibInterface> read_ipoib(const Directory& net, const std::string& netdev) {
  const Directory directory = net / netdev;
  if (directory.number("type") != kInfiniBandHardware) return std::nullopt;
  IpoibInterface interface{netdev, directory.text("mode"), directory.text("pkey"), directory.number("mtu")};
  if (const auto flags = directory.number("flags")) interface.is_switched_on = (*flags & IFF_UP) != 0;
  if (const auto carrier = interface.is_switched_on == true ? directory.number("carrier") : std::nullopt)
    interface.has_carrier = *carrier != 0;
  interface.had_carrier = interface.has_carrier == true || directory.number("carrier_up_count") > 0U;
  return interface;
}

}  // namespace ibx::host
