#include "infiniband_exporter/sources/discovery/topology_updater.h"

#include <algorithm>

#include "infiniband_exporter/mad/attributes.h"
#include "infiniband_exporter/sources/discovery/directed.h"

namespace ibx::sources {
namespace {

constexpr std::size_t kMostLostRequests = 4;  // Requests that a route did not deliver. Each takes a timeout.
constexpr std::size_t kMostStrays = 64;
constexpr Duration kStrayMemory = 5min;

using Strays = std::map<Guid, TopologyUpdater::Stray>;

// Thrown where a look at some ports is not enough. The service turns it into an error.
struct NeedsDiscovery : std::runtime_error {
  NeedsDiscovery() : std::runtime_error("a whole discovery is needed") {}
};

void require(bool condition) {
  if (!condition) throw NeedsDiscovery();
}

// Ports are looked at one after the other, so past this number a whole discovery is quicker.
std::size_t most_changes_in(const Topology& known) { return std::max<std::size_t>(256, known.devices.size() / 16); }

// One conversation, which goes from port to port. It uses directed routes, since the tables may not be repaired yet.
class Inspection {
 public:
  Inspection(const Topology& known, Strays& strays, const Clock& clock)
      : known_(known), strays_(strays), clock_(clock) {}

  mad::Task<> run(mad::Channel& channel, const std::set<PortId>& changed) {
    channel_ = &channel;
    for (const PortId& port : changed) enqueue(port);
    co_await look_at_all();
    for (auto stray = strays_.begin(); stray != strays_.end(); ++stray) co_await ask_manager_for(stray->second);
    co_await look_at_all();
    if (topology_) drop_what_is_cut_off();
  }

  std::optional<Topology>& result() { return topology_; }

 private:
  using Spot = std::pair<DeviceIndex, std::uint8_t>;

  Device& device(DeviceIndex index) { return topology_->devices[index]; }

  Port& port_at(Spot spot) {
    Port* port = device(spot.first).find_port(spot.second);
    require(port != nullptr);
    return *port;
  }

  // A host's link is looked at from its switch.
  void enqueue(const PortId& id) {
    const auto index = known_.find(id.first);
    if (!index) return;
    if (!topology_) topology_ = known_;  // It is large, and most looks for a stray find nothing.
    const Device& found = known_.devices[*index];
    require(!found.ports.empty());
    if (index == known_.local_device && id.second == 0) {
      waiting_.emplace(*index, 0);
      return;
    }
    if (found.is_switch() && id.second == 0) suspects_.insert(*index);
    const Spot spot =
        found.is_switch() ? Spot(*index, id.second) : Spot(found.ports.front().peer, found.ports.front().peer_port);
    require(spot.first != Port::kNoPeer && device(spot.first).is_switch());
    if (!seen_.contains(spot)) waiting_.insert(spot);
  }

  std::size_t hops_to(DeviceIndex index) { return device(index).route ? device(index).route->size() : SIZE_MAX; }

  // The port through which the device's route enters it. None for our own device and its switch.
  std::optional<Spot> last_hop_to(DeviceIndex index) {
    const Route route = device(index).route.value_or(Route());
    DeviceIndex before = known_.local_device.value_or(0);
    for (std::size_t hop = 0; hop + 1 < route.size(); ++hop) before = port_at({before, route[hop]}).peer;
    return !route.empty() && device(before).is_switch() ? std::optional(Spot(before, route.back())) : std::nullopt;
  }

  // The nearest first, so that no route leads over a cable that has yet to be looked at. A switch that may be dead is
  // asked only over a link that was just seen to be up. If it has none, it is left without a route.
  mad::Task<> look_at_all() {
    while (!waiting_.empty()) {
      if (std::exchange(routes_are_stale_, false)) topology_->find_routes();
      const Spot spot = std::ranges::min(waiting_, {}, [this](Spot one) { return hops_to(one.first); });
      if (!device(spot.first).route) co_return;
      require(++turns_ < 32 * most_changes_in(known_));
      const std::optional<Spot> way_in = suspects_.contains(spot.first) ? last_hop_to(spot.first) : std::nullopt;
      if (mute_.contains(spot.first) || (way_in && mute_.contains(way_in->first))) {
        mute_.insert(spot.first);
        waiting_.erase(spot);
      } else if (way_in && !seen_.contains(*way_in)) {
        waiting_.insert(*way_in);
      } else {
        co_await look_at(spot);
      }
    }
  }

  // Reads all but the peer.
  mad::Task<> read_port(const Route& route, Spot spot) {
    const Time asked_at = clock_.now();
    std::vector numbers{port_at(spot).number};
    const PortsRead read =
        co_await read_ports(*channel_, route, device(spot.first), std::move(numbers), /*may_run_fdr10=*/true);
    require(read.unanswered.empty());
    const PortId id(device(spot.first).guid, spot.second);
    topology_->looked_at[id] = asked_at;
    std::erase_if(topology_->silent_peers,
                  [&](const SilentPeer& silent) { return PortId(silent.guid, silent.port) == id; });
    seen_.insert(spot);
    waiting_.erase(spot);
  }

  // For a switch, and for our own adapter.
  mad::Task<> read_device(const Route& route, DeviceIndex index) {
    const bool has_name = co_await read_description(*channel_, route, device(index));
    require(has_name);
    const mad::Reply management = co_await channel_->ask(mad::Request::directed(IB_ATTR_PORT_INFO, route, 0));
    require(management.ok());
    mad::decode_management_port(management.data, device(index));
    waiting_.erase({index, 0});
  }

  mad::Task<> look_at(Spot spot) {
    Route route = device(spot.first).route.value_or(Route());
    const mad::Reply own = co_await channel_->ask(mad::Request::directed(IB_ATTR_NODE_INFO, route, 0));
    if (!own.ok()) {  // A cable on the way may have gone unnoticed.
      require(++lost_requests_ <= kMostLostRequests && suspects_.insert(spot.first).second);
      co_return;
    }
    require(mad::field64(own.data, IB_NODE_PORT_GUID_F) == device(spot.first).guid);
    if (spot.second == 0) co_return co_await read_device(route, spot.first);
    co_await read_port(route, spot);
    if (!has_link(port_at(spot).state)) co_return unlink(spot);

    route.push_back(spot.second);
    const mad::Reply answer = co_await channel_->ask(mad::Request::directed(IB_ATTR_NODE_INFO, route, 0));
    if (!answer.ok()) {  // The other ports need not wait for the discovery that this one needs.
      topology_->awaits_discovery = true;
      if (port_at(spot).has_peer()) mute_.insert(port_at(spot).peer);
      co_return;
    }
    const auto node = NodeInfo::decode(answer.data);
    require(node.has_value());
    const Spot far = place_for(*node);
    const bool has_name = co_await read_description(*channel_, route, device(far.first));
    require(has_name);
    if (Spot(port_at(spot).peer, port_at(spot).peer_port) != far) {
      unlink(spot);
      unlink(far);
      for (const auto& [end, other] : {std::pair(spot, far), std::pair(far, spot)})
        std::tie(port_at(end).peer, port_at(end).peer_port) = other;
      routes_are_stale_ |= device(far.first).is_switch() && !device(far.first).route;
    }
    co_await read_port(route, far);
    strays_.erase(device(far.first).guid);
  }

  // All ports of a new switch are then looked at.
  DeviceIndex add_device(const NodeInfo& node) {
    const auto index = static_cast<DeviceIndex>(topology_->devices.size());
    const Device& added = topology_->devices.emplace_back(node.new_device());
    for (const Port& port : added.is_switch() ? std::span(added.ports) : std::span<const Port>())
      waiting_.emplace(index, port.number);
    return added_[node.guid] = index;
  }

  // The port that answered with this NodeInfo.
  Spot place_for(const NodeInfo& node) {
    auto index = known_.find(node.guid);
    if (!index) index = added_.contains(node.guid) ? added_.at(node.guid) : add_device(node);
    Device& found = device(*index);
    require(found.type == node.type && index != known_.local_device);
    found.node_guid = node.node_guid;
    found.system_guid = node.system_guid;
    found.model = node.model;
    return {*index, node.port};
  }

  // Whatever was at the other end has lost its cable too, or has another now.
  void unlink(Spot spot) {
    if (!port_at(spot).has_peer()) return;
    const Spot far(port_at(spot).peer, port_at(spot).peer_port);
    require(!seen_.contains(far));  // Both cables were seen: two devices have one GUID, or it moved just now.
    for (const Spot& end : {spot, far}) std::tie(port_at(end).peer, port_at(end).peer_port) = Spot(Port::kNoPeer, 0);
    routes_are_stale_ |= device(spot.first).is_switch() && device(far.first).is_switch();
    const Device& peer = device(far.first);
    if (peer.is_switch()) {
      waiting_.insert(far);
      suspects_.insert(far.first);
    } else {
      require(peer.ports.size() == 1 && far.first != known_.local_device && !peer.runs_subnet_manager);
      if (is_unicast(peer.lid) && strays_.size() < kMostStrays)
        strays_[peer.guid] = {peer.lid, {device(spot.first).guid, spot.second}, clock_.now() + kStrayMemory};
    }
  }

  mad::Task<> ask_manager_for(TopologyUpdater::Stray stray) {
    if (!is_unicast(known_.sm_lid) || manager_is_silent_) co_return;
    const mad::Reply link =
        co_await channel_->ask(mad::Request::record(IB_SA_ATTR_LINKRECORD, known_.sm_lid, stray.lid));
    manager_is_silent_ = link.timed_out();
    if (!link.ok()) co_return;
    const auto [peer_lid, peer_port] = mad::decode_link_record(link.data);
    const auto peer = std::ranges::find(known_.devices, peer_lid, &Device::lid);
    // Its record may be older than what is known here.
    const Port* port = peer != known_.devices.end() && peer->is_switch() ? peer->find_port(peer_port) : nullptr;
    if (port != nullptr && !port->has_peer() && PortId(peer->guid, peer_port) != stray.left)
      enqueue({peer->guid, peer_port});
  }

  void drop_what_is_cut_off() {
    topology_->find_routes();
    const auto is_in_reach = [&](const Port& port) {
      return port.has_peer() && (device(port.peer).route || !device(port.peer).is_switch());
    };
    std::vector<bool> stays;
    for (const Device& each : topology_->devices) {
      stays.push_back(each.is_switch() ? each.route.has_value() : std::ranges::any_of(each.ports, is_in_reach));
      // Who manages the subnet then, and what is left of an adapter with planes, takes a whole discovery.
      require(stays.back() || !each.runs_subnet_manager);
      require(!stays.back() ||
              std::ranges::all_of(each.ports, [&](const Port& port) { return !port.has_peer() || is_in_reach(port); }));
    }
    require(stays[known_.local_device.value_or(0)]);
    topology_->keep_only(stays);
    topology_->finish();
    std::erase_if(topology_->silent_peers, [&](const SilentPeer& silent) { return !topology_->find(silent.guid); });
  }

  const Topology& known_;
  Strays& strays_;
  const Clock& clock_;
  mad::Channel* channel_ = nullptr;
  std::optional<Topology> topology_;  // Its devices keep their indexes until the end.
  std::set<Spot> waiting_;
  std::set<Spot> seen_;
  std::map<Guid, DeviceIndex> added_;
  std::set<DeviceIndex> suspects_;  // Switches that are silent, or have lost a link.
  std::set<DeviceIndex> mute_;      // They did not answer over a link that is up, or lie behind one that did not.
  std::size_t turns_ = 0;
  std::size_t lost_requests_ = 0;
  bool routes_are_stale_ = false;
  bool manager_is_silent_ = false;
};

}  // namespace

TopologyUpdater::Outcome TopologyUpdater::update(const Topology& known, const std::set<PortId>& changed,
                                                 const Cancelled& cancelled) {
  const bool has_twins = !known.guid_clashes.empty() || std::ranges::any_of(known.devices, &Device::repeats_guid);
  if (changed.size() > most_changes_in(known) || has_twins || !known.local_device)
    return {.needs_discovery = !changed.empty()};
  std::erase_if(strays_,
                [&](const auto& entry) { return entry.second.given_up_at < clock_.now() || known.find(entry.first); });

  const Time started = clock_.now();
  Inspection inspection(known, strays_, clock_);
  const auto converse = [&](std::size_t /*index*/, mad::Channel& channel) { return inspection.run(channel, changed); };
  if (!service_->run({known.local_port, 1, converse, cancelled}) || cancelled()) return {.needs_discovery = true};
  if (inspection.result()) inspection.result()->updated_at = started;
  const bool met_silence = inspection.result() && inspection.result()->awaits_discovery;
  return {std::move(inspection.result()), met_silence, !strays_.empty()};
}

}  // namespace ibx::sources
