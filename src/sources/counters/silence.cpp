#include "infiniband_exporter/sources/counters/silence.h"

#include <algorithm>

#include "infiniband_exporter/mad/attributes.h"

namespace ibx::sources {
namespace {

// A way to a device: to one of its neighbours, and out of that one's port.
struct Approach {
  const Device* neighbour;
  std::vector<std::uint8_t> route;
};

bool passes_through(const Device& destination, const Device& other) {
  return destination.route->size() >= other.route->size() &&
         std::equal(other.route->begin(), other.route->end(), destination.route->begin());
}

// The shortest way, and one over another neighbour or at least another cable.
std::vector<Approach> approaches_to(const Topology& topology, const Device& device) {
  std::vector<Approach> ways;
  for (const Port& port : device.ports) {
    const Device* neighbour = port.has_peer() ? &topology.devices[port.peer] : nullptr;
    if (neighbour == nullptr || !neighbour->route || passes_through(*neighbour, device)) continue;
    if (!neighbour->is_switch() && !neighbour->route->empty()) continue;
    ways.push_back({neighbour, *neighbour->route});
    ways.back().route.push_back(port.peer_port);
  }
  std::ranges::sort(ways, {}, [](const Approach& way) { return std::pair(way.route.size(), way.route); });
  if (ways.size() <= 2) return ways;
  const auto other =
      std::ranges::find_if(ways, [&](const Approach& way) { return way.neighbour != ways[0].neighbour; });
  return {ways[0], other != ways.end() ? *other : ways[1]};
}

mad::Task<bool> answers_as(mad::Channel& channel, mad::Request request, Guid guid) {
  const mad::Reply reply = co_await channel.ask(request);
  co_return reply.ok() && mad::field64(reply.data, IB_NODE_PORT_GUID_F) == guid;
}

}  // namespace

mad::Task<Silence> explain_silence(mad::Channel& channel, const Topology& topology, DeviceIndex index) {
  using mad::Request;
  const Device& device = topology.devices[index];
  if (!device.route) co_return Silence::unexplained;
  if (device.route->empty()) co_return Silence::own;
  const bool by_lid = !topology.local_port.is_split();
  if (by_lid) {
    const bool answers = co_await answers_as(channel, Request::smp(IB_ATTR_NODE_INFO, device.lid), device.guid);
    if (answers) co_return Silence::own;
  }
  const std::vector<Approach> ways = approaches_to(topology, device);
  for (const Approach& way : ways) {
    const bool answers = co_await answers_as(channel, Request::directed(IB_ATTR_NODE_INFO, way.route), device.guid);
    if (answers) co_return by_lid ? Silence::unrouted : Silence::unexplained;
  }
  for (const Approach& way : ways) {
    const Request request = Request::directed(IB_ATTR_NODE_INFO, *way.neighbour->route);
    const bool answers = co_await answers_as(channel, request, way.neighbour->guid);
    if (answers) co_return Silence::own;
  }
  co_return Silence::cut_off;
}

}  // namespace ibx::sources
