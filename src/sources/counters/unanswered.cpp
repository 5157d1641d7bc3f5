#include "infiniband_exporter/sources/counters/unanswered.h"

#include <algorithm>

#include "infiniband_exporter/mad/attributes.h"

namespace ibx::sources {
namespace {

using mad::Request;

constexpr unsigned kMostLostApproaches = 2;
constexpr unsigned kTriesWhileLossy = 4;

// A way to a device: to one of its neighbours, and out of that one's port.
struct Approach {
  const Device* neighbour;
  std::vector<std::uint8_t> route;  // To the neighbour.
  std::uint8_t exit;
};

// One for each cable, the nearest first, and none through the device itself.
std::vector<Approach> approaches_to(const Topology& topology, DeviceIndex target) {
  const std::vector<Device>& devices = topology.devices;
  std::vector<Approach> ways;
  if (!devices[target].is_switch()) {  // No route leads through an adapter.
    for (const Port& port : devices[target].ports) {
      if (port.has_peer() && devices[port.peer].route)
        ways.push_back({&devices[port.peer], *devices[port.peer].route, port.peer_port});
    }
    return ways;
  }
  std::vector<bool> is_reached(devices.size());
  std::vector<std::pair<DeviceIndex, std::vector<std::uint8_t>>> queue{{*topology.local_device, {}}};
  is_reached[*topology.local_device] = true;
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const auto [index, route] = queue[next];
    for (const Port& port : devices[index].ports) {
      if (!port.has_peer() || !devices[port.peer].is_switch() || route.size() >= kMostHops) continue;
      if (port.peer == target) ways.push_back({&devices[index], route, port.number});
      if (port.peer == target || is_reached[port.peer]) continue;
      is_reached[port.peer] = true;
      queue.emplace_back(port.peer, route).second.push_back(port.number);
    }
  }
  return ways;
}

mad::Task<bool> answers_as(mad::Channel& channel, Request request, Guid guid) {
  const mad::Reply reply = co_await channel.ask(request);
  co_return reply.ok() && mad::field64(reply.data, IB_NODE_PORT_GUID_F) == guid;
}

// The routes can change between two requests. So PerfMgt has to fail between two SMPs that pass the same way.
mad::Task<Unanswered> ask_again_at_lid(mad::Channel& channel, const Device& device) {
  const mad::Reply reply = co_await channel.ask(Request::perf(CLASS_PORT_INFO, device.lid, 0));
  if (!reply.timed_out()) co_return Unanswered::passing;
  const bool answers = co_await answers_as(channel, Request::smp(IB_ATTR_NODE_INFO, device), device.guid);
  co_return answers ? Unanswered::own : Unanswered::unrouted;
}

// None if the neighbour does not answer.
mad::Task<std::optional<bool>> has_link_at(mad::Channel& channel, const Approach& way) {
  const bool answers =
      co_await answers_as(channel, Request::directed(IB_ATTR_NODE_INFO, way.route), way.neighbour->guid);
  if (!answers) co_return std::nullopt;
  const mad::Reply reply = co_await channel.ask(Request::directed(IB_ATTR_PORT_INFO, way.route, way.exit));
  co_return reply.ok() ? std::optional(has_link(mad::decode_port_state(reply.data))) : std::nullopt;
}

}  // namespace

mad::Task<Unanswered> explain_unanswered(mad::Channel& channel, const Topology& topology, DeviceIndex index) {
  const Device& device = topology.devices[index];
  if (!device.route) co_return Unanswered::unexplained;
  if (device.route->empty()) co_return Unanswered::own;
  const bool by_lid = !topology.local_port.is_split();
  if (by_lid) {
    const bool answers = co_await answers_as(channel, Request::smp(IB_ATTR_NODE_INFO, device), device.guid);
    if (answers) co_return co_await ask_again_at_lid(channel, device);
  }
  // The fault is the device's own if it ignores requests over a link that is up. So it is if all links of a switch are
  // down.
  const std::vector<Approach> ways = approaches_to(topology, index);
  unsigned ignored = 0;
  unsigned lost = 0;
  for (auto way = ways.begin(); way != ways.end() && ignored + lost < kMostLostApproaches; ++way) {
    const std::optional<bool> is_up = co_await has_link_at(channel, *way);
    lost += is_up ? 0 : 1;
    if (is_up != true) continue;
    std::vector<std::uint8_t> route = way->route;
    route.push_back(way->exit);
    mad::Reply reply = co_await channel.ask(Request::directed(IB_ATTR_NODE_INFO, route));
    for (unsigned tries = 1; reply.timed_out() && channel.fabric_loses_requests() && tries < kTriesWhileLossy; ++tries)
      reply = co_await channel.ask(Request::directed(IB_ATTR_NODE_INFO, route));
    if (reply.ok() && mad::field64(reply.data, IB_NODE_PORT_GUID_F) != device.guid) co_return Unanswered::cut_off;
    if (reply.ok()) co_return by_lid ? Unanswered::unrouted : Unanswered::unexplained;
    // The way may have broken just now, which is not this device's fault.
    const std::optional<bool> is_still_up = co_await has_link_at(channel, *way);
    ++(is_still_up == true ? ignored : lost);
  }
  // A switch that has another switch behind it may have a link that we could not look at. And if it had only one link,
  // its cable may just have been plugged in elsewhere. The discovery that follows settles both.
  const bool has_seen_all = std::ssize(ways) >= std::ranges::count_if(device.ports, [&](const Port& port) {
                              return port.has_peer() && topology.devices[port.peer].is_switch();
                            });
  co_return ignored > 0 || (lost == 0 && ways.size() > 1 && device.is_switch() && has_seen_all) ? Unanswered::own
                                                                                                : Unanswered::cut_off;
}

}  // namespace ibx::sources
