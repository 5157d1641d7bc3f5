#include "infiniband_exporter/sources/discovery/topology_scanner.h"

#include <algorithm>

#include "infiniband_exporter/mad/attributes.h"

namespace ibx::sources {
namespace {

constexpr std::size_t kNamesInARound = 512;
constexpr Duration kLongestRound = 2s;
constexpr Duration kTimeToBoot = 15min;  // A host gets its link first, and sets its name when it has booted.

bool is_unsettled(const Port& port) { return port.state == PortState::down || port.state == PortState::initializing; }

bool may_be_booting(const Topology& known, DeviceIndex index) {
  const Device& device = known.devices[index];
  if (!device.is_host() || device.ports.empty()) return false;
  const auto look = known.looked_at.find({device.guid, device.ports.front().number});
  return look != known.looked_at.end() && known.updated_at - look->second < kTimeToBoot;
}

// By LID where that can be, because a directed route costs the processor of each switch on the way.
mad::Request request_for(const Topology& known, const Device& device, std::uint16_t attribute, std::uint8_t port) {
  const bool is_routed =
      is_unicast(device.lid) && std::ranges::count(device.ports, PortState::active, &Port::state) > 0;
  return is_routed || !device.route ? mad::Request::smp_to(known, device, attribute, port)
                                    : mad::Request::directed(attribute, *device.route, port);
}

mad::Task<> visit(mad::Channel& channel, const Topology& known, const Device& device, bool asks_name,
                  std::set<PortId>& outdated) {
  for (const Port& port : device.ports) {
    if (!device.is_switch() || !is_unsettled(port)) continue;
    const mad::Reply reply = co_await channel.ask(request_for(known, device, IB_ATTR_PORT_INFO, port.number));
    if (!reply.ok()) co_return;
    if (mad::decode_port_state(reply.data) != port.state) outdated.emplace(device.guid, port.number);
  }
  if (!asks_name) co_return;
  const mad::Reply reply = co_await channel.ask(request_for(known, device, IB_ATTR_NODE_DESC, 0));
  if (reply.ok() && mad::decode_description(reply.data) != device.description) outdated.emplace(device.guid, 0);
}

}  // namespace

std::set<PortId> TopologyScanner::walk(const Topology& known, const Cancelled& cancelled) {
  const std::size_t count = known.devices.size();
  const std::size_t rounds_for_all_names = count / kNamesInARound + 1;
  std::vector<std::pair<DeviceIndex, bool>> visits;
  for (std::size_t step = 0; step < count; ++step) {
    const auto index = static_cast<DeviceIndex>((next_device_ + step) % count);
    const Device& device = known.devices[index];
    const bool asks_name = (index + round_) % rounds_for_all_names == 0 || may_be_booting(known, index);
    const bool has_ports_to_ask = device.is_switch() && std::ranges::any_of(device.ports, is_unsettled);
    if (device.route && !device.repeats_guid && (asks_name || has_ports_to_ask)) visits.emplace_back(index, asks_name);
  }
  ++round_;
  std::set<PortId> outdated;
  const auto converse = [&](std::size_t turn, mad::Channel& channel) {
    const auto [index, asks_name] = visits[turn];
    next_device_ = index + 1;
    return visit(channel, known, known.devices[index], asks_name, outdated);
  };
  // What fails here is left to the sweeps, which know how to judge it. They also get half of the slots for SMPs.
  std::ignore = service_->run(
      {.port = known.local_port,
       .count = visits.size(),
       .converse = converse,
       .cancelled = [&, until = Steady::now() + kLongestRound] { return cancelled() || Steady::now() >= until; },
       .priority = mad::Priority::background,
       .most_conversations = mad::Limits::kMostSmps / 2});
  return outdated;
}

}  // namespace ibx::sources
