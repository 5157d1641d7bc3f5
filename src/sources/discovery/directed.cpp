#include "infiniband_exporter/sources/discovery/directed.h"

#include <algorithm>
#include <queue>

#include "infiniband_exporter/mad/attributes.h"

namespace ibx::sources {
namespace {

constexpr unsigned kMostTimeoutsInARow = 2;

using SmpData = std::array<std::uint8_t, 64>;

SmpData copy_of(const mad::Reply& reply) {
  SmpData bytes{};
  if (reply.ok()) std::copy_n(reply.data, bytes.size(), bytes.begin());
  return bytes;
}

}  // namespace

std::optional<NodeInfo> NodeInfo::decode(const std::uint8_t* data) {
  constexpr std::array kMakersOfFdr10{0x02c9U, 0x119fU};  // Mellanox and Bull.
  const std::uint32_t type = mad::field(data, IB_NODE_TYPE_F);
  const NodeInfo node{.guid = mad::field64(data, IB_NODE_PORT_GUID_F),
                      .node_guid = mad::field64(data, IB_NODE_GUID_F),
                      .system_guid = mad::field64(data, IB_NODE_SYSTEM_GUID_F),
                      .model = static_cast<std::uint16_t>(mad::field(data, IB_NODE_DEVID_F)),
                      .type = static_cast<NodeType>(type),
                      .port_count = static_cast<std::uint8_t>(mad::field(data, IB_NODE_NPORTS_F)),
                      .port = static_cast<std::uint8_t>(mad::field(data, IB_NODE_LOCAL_PORT_F)),
                      .may_run_fdr10 = std::ranges::count(kMakersOfFdr10, mad::field(data, IB_NODE_VENDORID_F)) > 0};
  const bool has_that_port = node.port <= node.port_count && (node.port > 0 || node.is_switch());
  const bool is_sound = type >= IB_NODE_CA && type <= IB_NODE_ROUTER && node.guid != 0 && node.port_count > 0 &&
                        node.port_count < UINT8_MAX && has_that_port;
  return is_sound ? std::optional(node) : std::nullopt;
}

Device NodeInfo::new_device() const {
  Device device{{type, guid, node_guid}};
  device.model = model;
  device.system_guid = system_guid;
  device.ports.resize(is_switch() ? port_count : 1);
  std::uint8_t number = is_switch() ? 1 : port;
  for (Port& each : device.ports) each.number = number++;
  return device;
}

mad::Task<PortsRead> read_ports(mad::Channel& channel, const Route& route, Device& device,
                                std::vector<std::uint8_t> numbers, bool may_run_fdr10) {
  PortsRead result{numbers};
  SmpData management{};
  const auto take_management = [&](const mad::Reply& reply) {
    management = copy_of(reply);
    mad::decode_management_port(management.data(), device);
    result.sm_lid = static_cast<Lid>(mad::field(management.data(), IB_PORT_SMLID_F));
  };
  if (device.is_switch()) {
    const mad::Reply reply = co_await channel.ask(mad::Request::directed(IB_ATTR_PORT_INFO, route, 0));
    if (!reply.ok()) co_return result;
    take_management(reply);
  }
  const auto keep = [&](Port port) {
    Port& kept = *device.find_port(port.number);
    port.peer = kept.peer;
    port.peer_port = kept.peer_port;
    kept = port;
    std::erase(result.unanswered, port.number);
  };

  std::vector<mad::Request> requests;
  requests.reserve(numbers.size());
  for (const std::uint8_t number : numbers)
    requests.push_back(mad::Request::directed(IB_ATTR_PORT_INFO, route, number));
  std::vector<std::pair<std::uint8_t, SmpData>> at_qdr;  // FDR10 looks the same there.
  unsigned timeouts = 0;
  mad::Channel::OnReply take = [&](std::size_t index, const mad::Reply& reply) {
    timeouts = reply.timed_out() ? timeouts + 1 : 0;
    if (!reply.ok()) return timeouts < kMostTimeoutsInARow;
    if (!device.is_switch()) take_management(reply);
    const Port port = mad::decode_port(numbers[index], reply.data, management.data(), SmpData().data());
    if (may_run_fdr10 && port.rate.speed == Speed::qdr) {
      at_qdr.emplace_back(port.number, copy_of(reply));
    } else {
      keep(port);
    }
    return true;
  };
  co_await channel.ask_each(requests, std::move(take));

  for (auto next = at_qdr.begin(); next != at_qdr.end() && timeouts < kMostTimeoutsInARow; ++next) {
    const mad::Reply reply =
        co_await channel.ask(mad::Request::directed(IB_ATTR_MLNX_EXT_PORT_INFO, route, next->first));
    timeouts = reply.timed_out() ? timeouts + 1 : 0;
    if (timeouts == 0)
      keep(mad::decode_port(next->first, next->second.data(), management.data(), copy_of(reply).data()));
  }
  co_return result;
}

mad::Task<bool> read_description(mad::Channel& channel, const Route& route, Device& device) {
  const mad::Reply reply = co_await channel.ask(mad::Request::directed(IB_ATTR_NODE_DESC, route));
  if (reply.ok()) device.description = mad::decode_description(reply.data);
  co_return reply.ok();
}

void route_around(Topology& topology, const std::vector<bool>& avoided) {
  constexpr unsigned kCostOfAvoided = 8;  // In hops.
  std::vector<Device>& devices = topology.devices;
  std::vector<unsigned> costs(devices.size(), ~0U);
  std::priority_queue<std::pair<unsigned, DeviceIndex>, std::vector<std::pair<unsigned, DeviceIndex>>, std::greater<>>
      queue;
  queue.emplace(costs[*topology.local_device] = 0, *topology.local_device);
  while (!queue.empty()) {
    const auto [cost, index] = queue.top();
    queue.pop();
    const Device& device = devices[index];
    if (cost > costs[index] || device.route->size() >= kMostHops) continue;
    for (const Port& port : device.ports) {
      const bool is_other_plane =
          !device.is_switch() && device.ports.size() > 1 && port.number != topology.local_port.smp_number;
      if (!port.has_peer() || !devices[port.peer].is_switch() || is_other_plane) continue;
      const Port& facing = *devices[port.peer].find_port(port.peer_port);
      const unsigned further = cost + (avoided[index] ? kCostOfAvoided : 1);
      if (facing.peer != index || facing.peer_port != port.number || further >= costs[port.peer]) continue;
      devices[port.peer].route.emplace(*device.route).push_back(port.number);
      queue.emplace(costs[port.peer] = further, port.peer);
    }
  }
}

}  // namespace ibx::sources
