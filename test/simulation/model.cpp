#include "simulation/model.h"

#include <algorithm>

#include "infiniband_exporter/mad/attributes.h"

namespace ibx::simulation {

Model::Model(unsigned seed) : chance_(seed + 1) {
  cables.reserve(kMostCables);
  for (const char* name : {"spine0", "spine1", "leaf0", "leaf1", "leaf2"}) add_node(name, kSwitchPorts);
  const auto add_host = [&](std::string name, Socket at) { connect(at, {add_node(std::move(name), 1), 1}); };
  add_host("head mlx5_0", {kOwnLeaf, 1});
  add_host("standby mlx5_0", {kOwnLeaf, 2});
  for (std::uint8_t host = 1; host <= kComputeHosts; ++host) {
    for (const NodeIndex rail : {0, 1})
      add_host(fmt::format("node{} mlx5_{}", host, rail), {kOwnLeaf + 1 + rail, host});
  }
  for (NodeIndex leaf = kOwnLeaf; leaf < kSwitches; ++leaf) {
    for (const std::uint8_t spine : {0, 1})
      connect({leaf, static_cast<std::uint8_t>(kSwitchPorts - spine)}, {spine, static_cast<std::uint8_t>(leaf)});
  }
  nodes[kOwnHost].manager = SmState::master;
  nodes[kStandbyHost].manager = SmState::standby;
  // A fabric has a past.
  for (const Cable& cable : cables)
    nodes[cable.ends[0].node].counters[cable.ends[0].port] = {chance_() % 50, chance_() % 30};
  run_manager();
}

bool Model::is_crossed(const Cable& cable) const {
  const NodeIndex adapter = cable.ends[1].node;
  return adapter >= kFirstRail && cable.ends[0].node != kOwnLeaf + 1 + (adapter - kFirstRail) % 2;
}

void Model::add_third_rail() {
  const NodeIndex leaf = add_node("leaf3", kSwitchPorts);
  for (std::uint8_t host = 1; host <= kComputeHosts; ++host)
    connect({leaf, host}, {add_node(fmt::format("node{} mlx5_2", host), 1), 1});
  connect({leaf, 8}, {0, 5});
  connect({leaf, 7}, {1, 5});
  run_manager();
}

void Model::pass(Duration duration) {
  constexpr Duration kTimeBetweenBounces = 150s;
  constexpr double kDecibelsLostADay = 0.8;
  for (Cable& cable : cables) {
    if (!is_up(cable)) continue;
    if (cable.is_noisy) counters_at(cable.ends[cable.bad_end]).errors += duration / 1s;
    if (cable.is_congested) counters_at(cable.ends[cable.bad_end]).discards += duration / 1s;
    if (cable.corrupts_bits) cable.lost_bits += 10 * (duration / 1s);
    if (cable.fades) cable.microwatts *= std::pow(10, -kDecibelsLostADay / 10 * to_seconds(duration) / to_seconds(24h));
    if (cable.flaps) bounce(cable, (age + duration) / kTimeBetweenBounces - age / kTimeBetweenBounces);
  }
  age += duration;
}

NodeIndex Model::add_node(std::string name, std::uint8_t ports) {
  give_new_guid(nodes.emplace_back(Node{std::move(name), ports}));
  return nodes.size() - 1;
}

// In no order, since the end of a cable at which it is filed goes by GUID.
void Model::give_new_guid(Node& node) {
  node.guid = (chance_() % 256) << 16U | ++last_guid_;
  node.lid = 0;
  node.counters.clear();
  node.table.clear();
}

bool Model::is_up(const Cable& cable) const {
  return cable.is_plugged && nodes[cable.ends[0].node].is_on && nodes[cable.ends[1].node].is_on;
}

const Cable* Model::cable_at(Socket socket) const {
  const auto found = std::ranges::find_if(
      cables, [&](const Cable& cable) { return cable.ends[0] == socket || cable.ends[1] == socket; });
  return found != cables.end() ? &*found : nullptr;
}

std::optional<Socket> Model::peer_of(Socket socket) const {
  const Cable* cable = cable_at(socket);
  return cable != nullptr && is_up(*cable) ? std::optional(cable->ends[cable->ends[0] == socket ? 1 : 0])
                                           : std::nullopt;
}

std::vector<bool> Model::find_reachable() const {
  std::vector<bool> is_reached(nodes.size());
  is_reached[kOwnHost] = true;
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const Cable& cable : cables) {
      if (!is_up(cable) || is_reached[cable.ends[0].node] == is_reached[cable.ends[1].node]) continue;
      is_reached[cable.ends[0].node] = is_reached[cable.ends[1].node] = has_grown = true;
    }
  }
  return is_reached;
}

std::optional<NodeIndex> Model::master() const {
  const std::vector<bool> is_reached = find_reachable();
  for (const NodeIndex host : {kOwnHost, kStandbyHost}) {
    if (nodes[host].manager == SmState::master && is_reached[host]) return host;
  }
  return std::nullopt;
}

void Model::count_downs() {
  for (Cable& cable : cables) {
    if (std::exchange(cable.was_up, is_up(cable)) && !cable.was_up) bounce(cable, 1);
    cable.is_active = cable.is_active && cable.was_up;
  }
}

void Model::bounce(Cable& cable, unsigned times) {
  cable.times_down += times;
  for (const Socket& end : cable.ends) nodes[end.node].counters[end.port].downs += nodes[end.node].is_on ? times : 0;
}

void Model::run_manager() {
  mads_until_manager_runs.reset();
  if (!master()) return;
  const std::vector<bool> is_reached = find_reachable();
  for (Cable& cable : cables) cable.is_active = is_up(cable) && (cable.is_active || is_reached[cable.ends[0].node]);
  for (NodeIndex index = 0; index < nodes.size(); ++index) {
    if (!is_reached[index]) continue;
    if (nodes[index].lid == 0) nodes[index].lid = ++last_lid_;
    route_to(index);
  }
}

// Shortest paths. The hosts of a leaf take turns at the spines.
void Model::route_to(NodeIndex target) {
  const Lid lid = nodes[target].lid;
  std::vector<bool> is_routed(nodes.size());
  is_routed[target] = true;
  std::vector<NodeIndex> queue{target};
  const unsigned turn = nodes[target].is_switch() ? lid : peer_of({target, 1}).value_or(Socket()).port;
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const Node& node = nodes[queue[next]];
    for (std::uint8_t step = 0; step < node.ports; ++step) {
      const auto peer =
          peer_of({queue[next], static_cast<std::uint8_t>(1 + (turn % 2 == 0 ? step : node.ports - 1 - step))});
      if (!peer || is_routed[peer->node] || !nodes[peer->node].is_switch()) continue;
      is_routed[peer->node] = true;
      Node& router = nodes[peer->node];
      router.table[lid] = router.detours.contains(target) ? router.detours.at(target) : peer->port;
      router.table.erase(router.lost_route);
      queue.push_back(peer->node);
    }
  }
}

Result<Topology> Model::discover() const {
  if (!peer_of({kOwnHost, 1})) return fail("no InfiniBand port on this host has a link");
  const std::vector<bool> is_reached = find_reachable();
  const auto index_of = [&](NodeIndex node) {
    return static_cast<DeviceIndex>(std::count(is_reached.begin(), is_reached.begin() + node, true));
  };
  Topology topology;
  topology.local_port = {"model0", "model0", 1, 1};
  topology.local_device = index_of(kOwnHost);
  topology.sm_lid = static_cast<Lid>(mad::field(port_info({kOwnHost, 1}).data(), IB_PORT_SMLID_F));
  for (NodeIndex index = 0; index < nodes.size(); ++index) {
    if (!is_reached[index]) continue;
    const Node& node = nodes[index];
    Device& device = topology.devices.emplace_back(
        Device{{node.is_switch() ? NodeType::sw : NodeType::hca, node.guid, node.guid, node.name}});
    const Attribute management = port_info({index, static_cast<std::uint8_t>(node.is_switch() ? 0 : 1)});
    mad::decode_management_port(management.data(), device);
    for (std::uint8_t number = 1; number <= node.ports; ++number) {
      Port& port = device.ports.emplace_back(
          mad::decode_port(number, port_info({index, number}).data(), management.data(), Attribute().data()));
      if (const auto peer = peer_of({index, number}))
        std::tie(port.peer, port.peer_port) = std::pair(index_of(peer->node), peer->port);
    }
  }
  topology.finish();
  return topology;
}

}  // namespace ibx::simulation
