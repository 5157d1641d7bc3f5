#include "infiniband_exporter/sources/discovery/silent_peers.h"

#include <algorithm>

#include "infiniband_exporter/mad/attributes.h"

namespace ibx::sources {
namespace {

using mad::Reply;
using mad::Request;

constexpr Duration kTimeForSilentPeers = 3s;

mad::Task<> ask_subnet_manager(mad::Channel& channel, Topology& topology, const Device& device, Port& port) {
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
  const std::size_t entry = topology.silent_peers.size();
  topology.silent_peers.push_back(
      {device.guid, port.number, mad::decode_identity(node.data + kNodeInfoAt, description), peer_port});
  if (!channel.sends_keys()) co_return;
  // PerfMgt takes no M_Key, so it tells a wrong key from a dead device.
  const Reply alive = co_await channel.ask(Request::perf(CLASS_PORT_INFO, peer_lid, 0));
  if (!alive.ok()) co_return;
  topology.silent_peers[entry].refuses_key = true;
  std::vector<std::uint8_t> route = *device.route;
  route.push_back(port.number);
  channel.note_refusal(Request::directed(IB_ATTR_NODE_INFO, route));
}

mad::Task<> look_behind(mad::Channel& channel, Topology& topology, const Device& device, Port& port) {
  std::vector<std::uint8_t> route = *device.route;
  route.push_back(port.number);
  const Reply reply = co_await channel.ask(Request::directed(IB_ATTR_NODE_INFO, route));
  if (!reply.ok()) co_return;
  port.peer_is_silent = false;
  const Guid claimed = mad::field64(reply.data, IB_NODE_PORT_GUID_F);
  const Port* twin =
      topology.find_port(claimed, static_cast<std::uint8_t>(mad::field(reply.data, IB_NODE_LOCAL_PORT_F)));
  // Without a second cable on that port, the link merely came up during the discovery.
  if (twin != nullptr && twin->has_peer()) topology.guid_clashes.push_back({device.guid, port.number, claimed});
}

template <class Ask>
void ask_at_silent_peers(Topology& topology, mad::Service& service, const Cancelled& cancelled, Ask ask) {
  std::vector<std::pair<const Device*, Port*>> places;
  for (Device& device : topology.devices) {
    for (Port& port : device.ports) {
      if (port.peer_is_silent && device.route) places.emplace_back(&device, &port);
    }
  }
  const auto converse = [&](std::size_t index, mad::Channel& channel) {
    return ask(channel, topology, *places[index].first, *places[index].second);
  };
  const auto is_over = [&, deadline = Steady::now() + kTimeForSilentPeers] {
    return cancelled() || Steady::now() >= deadline;
  };
  // On an error the peers stay unnamed, which is all that is lost.
  if (!places.empty()) std::ignore = service.run({topology.local_port, places.size(), converse, is_over});
}

}  // namespace

void name_silent_peers(Topology& topology, mad::Service& service, const Cancelled& cancelled) {
  ask_at_silent_peers(topology, service, cancelled, ask_subnet_manager);
  std::ranges::sort(topology.silent_peers, {},
                    [](const SilentPeer& silent) { return PortId(silent.guid, silent.port); });
}

void find_merged_twins(Topology& topology, mad::Service& service) {
  ask_at_silent_peers(topology, service, [] { return false; }, look_behind);
}

}  // namespace ibx::sources
