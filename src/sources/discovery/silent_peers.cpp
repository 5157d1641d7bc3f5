#include "infiniband_exporter/sources/discovery/silent_peers.h"

#include "infiniband_exporter/mad/attributes.h"

namespace ibx::sources {
namespace {

using mad::Reply;
using mad::Request;

mad::Task<> ask_subnet_manager(mad::Channel& channel, Topology& topology, const Device& device, const Port& port) {
  if (!is_unicast(topology.sm_lid) || !is_unicast(device.lid)) co_return;
  const Reply link =
      co_await channel.ask(Request::record(IB_SA_ATTR_LINKRECORD, topology.sm_lid, device.lid, port.number));
  if (!link.ok()) co_return;
  const auto [peer_lid, peer_port] = mad::decode_link_record(link.data);
  const Reply node = co_await channel.ask(Request::record(IB_SA_ATTR_NODERECORD, topology.sm_lid, peer_lid));
  if (!node.ok()) co_return;
  constexpr std::size_t kNodeInfoAt = 4;
  constexpr std::size_t kDescriptionAt = 44;
  const auto* description = reinterpret_cast<const char*>(node.data + kDescriptionAt);
  topology.silent_peers.push_back(
      {device.guid, port.number, mad::decode_identity(node.data + kNodeInfoAt, description), peer_port});
}

mad::Task<> look_behind(mad::Channel& channel, Topology& topology, const Device& device, Port& port) {
  std::vector<std::uint8_t> route = *device.route;
  route.push_back(port.number);
  const Reply reply = co_await channel.ask(Request::directed(IB_ATTR_NODE_INFO, route));
  if (!reply.ok()) {
    co_await ask_subnet_manager(channel, topology, device, port);
    co_return;
  }
  port.peer_is_silent = false;
  const Guid claimed = mad::field64(reply.data, IB_NODE_PORT_GUID_F);
  const Port* twin =
      topology.find_port(claimed, static_cast<std::uint8_t>(mad::field(reply.data, IB_NODE_LOCAL_PORT_F)));
  // Without a second cable on that port, the link merely came up during the discovery.
  if (twin != nullptr && twin->has_peer()) topology.guid_clashes.push_back({device.guid, port.number, claimed});
}

}  // namespace

void identify_silent_peers(Topology& topology, mad::Service& service, Time deadline) {
  std::vector<std::pair<const Device*, Port*>> places;
  for (Device& device : topology.devices) {
    for (Port& port : device.ports) {
      if (port.peer_is_silent && device.route) places.emplace_back(&device, &port);
    }
  }
  const auto converse = [&](std::size_t index, mad::Channel& channel) {
    return look_behind(channel, topology, *places[index].first, *places[index].second);
  };
  // On an error the peers stay unnamed, which is all that is lost.
  std::ignore = service.run({topology.local_port, places.size(), converse, [&] { return Steady::now() >= deadline; }});
}

}  // namespace ibx::sources
