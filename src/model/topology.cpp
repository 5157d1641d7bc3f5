#include "infiniband_exporter/model/topology.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "infiniband_exporter/base/numbered.h"
#include "infiniband_exporter/model/chips.h"
#include "infiniband_exporter/model/planes.h"

namespace ibx {
namespace {

void sort_by_guid(Topology& topology) {
  std::vector<Device>& devices = topology.devices;
  std::vector<DeviceIndex> order(devices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](DeviceIndex index) { return std::pair(devices[index].guid, index); });
  std::vector<DeviceIndex> new_index(devices.size());
  for (DeviceIndex position = 0; position < order.size(); ++position) new_index[order[position]] = position;

  std::vector<Device> sorted;
  sorted.reserve(devices.size());
  for (const DeviceIndex index : order) {
    Device& device = devices[index];
    device.repeats_guid = !sorted.empty() && sorted.back().guid == device.guid;
    for (Port& port : device.ports) {
      if (port.has_peer()) port.peer = new_index[port.peer];
    }
    sorted.push_back(std::move(device));
  }
  devices = std::move(sorted);
  if (topology.local_device) topology.local_device = new_index[*topology.local_device];
}

void route_from(std::vector<Device>& devices, DeviceIndex start, std::uint8_t own_port) {
  devices[start].route.emplace();
  std::vector<DeviceIndex> queue{start};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const Device& device = devices[queue[next]];
    if (!device.route || device.route->size() >= kMostHops || (next > 0 && !device.is_switch())) continue;
    for (const Port& port : device.ports) {
      const bool is_other_plane = !device.is_switch() && device.ports.size() > 1 && port.number != own_port;
      if (!port.has_peer() || devices[port.peer].route || is_other_plane) continue;
      devices[port.peer].route.emplace(*device.route).push_back(port.number);
      queue.push_back(port.peer);
    }
  }
}

}  // namespace

std::string format_guid(Guid guid) {
  std::string text = "0x0000000000000000";
  for (auto digit = text.rbegin(); guid != 0; ++digit, guid >>= 4U) *digit = "0123456789abcdef"[guid & 0xfU];
  return text;
}

std::string_view to_string(NodeType type) {
  if (type == NodeType::sw) return "SW";
  return type == NodeType::router ? "RT" : "CA";
}

std::string_view to_string(PortState state) {
  constexpr std::array<std::string_view, 4> kNames{"unknown", "down", "initializing", "active"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::string display_name(std::string_view name, Guid guid, bool has_namesake) {
  if (name.empty()) return format_guid(guid);
  std::string shown(name);
  // "MF0;NAME:MODEL/U1". A module of a director has its slot before the chip's number.
  if (const auto colon = name.find(':'); name.starts_with("MF0;") && colon != std::string_view::npos && colon > 4) {
    std::string_view slot = name.substr(std::min(name.find('/', colon), name.size()));
    if (slot.ends_with("/U1")) slot.remove_suffix(3);
    shown = std::string(name.substr(4, colon - 4)).append(slot);
  }
  return has_namesake ? fmt::format("{} [{}]", shown, format_guid(guid)) : shown;
}

std::string Identity::display_name() const { return ibx::display_name(name, guid, has_namesake); }

bool Identity::is_aggregation_node() const {
  return type == NodeType::hca && (is_built_in || description.find("Aggregation Node") != std::string::npos);
}

std::string Identity::label_of(unsigned port) const {
  return labels && labels->contains(port) ? labels->at(port) : label_on(panel, port);
}

std::optional<std::uint8_t> Identity::port_labelled(std::string_view label) const {
  for (std::uint8_t port = 1; port < 255 && !label.empty(); ++port) {
    if (label_of(port) == label) return port;
  }
  return std::nullopt;
}

void Topology::mark_devices() {
  // The ports of one adapter share its name by right.
  const auto node_of = [](const Device& device) { return device.node_guid != 0 ? device.node_guid : device.guid; };
  std::unordered_map<std::string, std::pair<Guid, bool>> is_shared;
  std::vector<const bool*> marks;
  marks.reserve(devices.size());
  for (const Device& device : devices) {
    auto& [first, shared] =
        is_shared.try_emplace(ibx::display_name(device.name, device.guid, false), node_of(device), false).first->second;
    shared = shared || first != node_of(device);
    marks.push_back(&shared);
  }
  for (std::size_t index = 0; index < devices.size(); ++index) {
    Device& device = devices[index];
    device.has_namesake = *marks[index];
    device.is_built_in = device.model == chip::kAggregationNode || device.is_aggregation_node();
    device.panel = panel_of(device.model, device.ports.empty() ? 0 : device.ports.back().number);
  }
}

std::string_view Identity::host_name() const {
  const bool is_firmwares = name.find("Mellanox Technologies") != std::string::npos || name.starts_with("localhost");
  return is_host() && !is_firmwares ? std::string_view(name).substr(0, name.find(' ')) : "";
}

const Port* Device::find_port(std::uint8_t number) const { return find_numbered(ports, number); }

Port* Device::find_port(std::uint8_t number) { return const_cast<Port*>(std::as_const(*this).find_port(number)); }

std::optional<DeviceIndex> Topology::find(Guid guid) const {
  const auto found = std::ranges::lower_bound(devices, guid, {}, &Device::guid);
  if (found == devices.end() || found->guid != guid) return std::nullopt;
  return static_cast<DeviceIndex>(found - devices.begin());
}

const Port* Topology::find_port(Guid guid, std::uint8_t number) const {
  const auto index = find(guid);
  return index ? devices[*index].find_port(number) : nullptr;
}

std::size_t Topology::silent_peer_count() const {
  std::size_t count = 0;
  for (const Device& device : devices) count += std::ranges::count(device.ports, true, &Port::peer_is_silent);
  return count;
}

bool Topology::refuses_key(Guid peer) const {
  return std::ranges::any_of(silent_peers,
                             [&](const SilentPeer& silent) { return silent.refuses_key && silent.peer.guid == peer; });
}

void Topology::finish() {
  for (Device& device : devices) {
    std::ranges::sort(device.ports, {}, &Port::number);
    device.chassis = chassis_of(device);
  }
  sort_by_guid(*this);
  find_routes();
}

void Topology::keep_only(const std::vector<bool>& stays) {
  std::vector<DeviceIndex> new_index;
  std::vector<Device> kept;
  for (Device& device : devices) {
    const bool is_kept = stays[new_index.size()];
    new_index.push_back(static_cast<DeviceIndex>(kept.size()));
    if (is_kept) kept.push_back(std::move(device));
  }
  for (Device& device : kept) {
    for (Port& port : device.ports) port.peer = port.has_peer() ? new_index[port.peer] : port.peer;
  }
  devices = std::move(kept);
  if (local_device) local_device = new_index[*local_device];
}

void Topology::find_routes() {
  for (Device& device : devices) device.route.reset();
  if (local_device) route_from(devices, *local_device, local_port.smp_number);
}

Time Topology::seen_at(DeviceIndex device, std::uint8_t port) const {
  const auto look = looked_at.find({devices[device].guid, port});
  return look != looked_at.end() ? look->second : started_at;
}

bool is_inner_link(const Identity& device, unsigned port, const Identity& peer, unsigned peer_port) {
  const auto leads_inside = [](const Identity& chip, unsigned number, const Identity& other) {
    return chip.chassis != 0 && number > kCablesOfAChassis &&
           (other.chassis == chip.chassis || other.type == NodeType::router);
  };
  return device.is_built_in || peer.is_built_in || leads_inside(device, port, peer) ||
         leads_inside(peer, peer_port, device);
}

std::optional<Edge> edge_at(const Topology& topology, DeviceIndex index, const Port& port) {
  if (!port.has_peer()) return std::nullopt;
  const Device& device = topology.devices[index];
  const Device& peer = topology.devices[port.peer];
  const Edge::End own{index, &device, &port};
  const Edge::End other{port.peer, &peer, peer.find_port(port.peer_port)};
  if (is_inner_link(device, port.number, peer, port.peer_port) || other.port == nullptr || other.port == &port)
    return std::nullopt;
  const auto rank = [](const Edge::End& end) {
    return std::tuple(!end.device->is_switch(), end.index, end.port->number);
  };
  return rank(own) < rank(other) ? Edge{own, other} : Edge{other, own};
}

std::vector<Edge> edges_of(const Topology& topology) {
  std::vector<Edge> edges;
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    if (topology.devices[index].is_built_in) continue;
    for (const Port& port : topology.devices[index].ports) {
      if (const auto edge = edge_at(topology, index, port); edge && edge->near.port == &port) edges.push_back(*edge);
    }
  }
  return edges;
}

}  // namespace ibx
