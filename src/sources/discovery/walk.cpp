#include "infiniband_exporter/sources/discovery/walk.h"

#include <infiniband/mad.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <unordered_map>

#include "infiniband_exporter/sources/discovery/directed.h"
#include "infiniband_exporter/sources/discovery/silent_peers.h"

namespace ibx::sources {
namespace {

// A first try is short, so that a hung device holds one of the few places for SMPs only briefly.
constexpr Duration kShortTry = 100ms;
constexpr unsigned kMostRoundsWithoutAnswer = 3;
constexpr unsigned kMostSmpsToADevice = 2;
// A device can claim new neighbours without end. A subnet has 49,151 LIDs.
constexpr std::size_t kMostWalkedDevices = 100'000;
constexpr std::size_t kMostWalkedPorts = 2'000'000;

using Socket = std::pair<DeviceIndex, std::uint8_t>;

// Reads some ports of a device, and its name.
struct Visit {
  bool is_done() const { return ports.empty() && !lacks_name; }

  DeviceIndex device = 0;
  std::vector<std::uint8_t> ports{};  // Those that are not read yet.
  std::uint8_t way_in = 0;            // Its peer is known for certain.
  bool lacks_name = false;
};

// Asks who is at the far end of a port.
struct Probe {
  Socket from{};
  std::optional<NodeInfo> node{};
};

struct Steps {
  bool empty() const { return visits.empty() && probes.empty(); }

  std::vector<Visit> visits;
  std::vector<Probe> probes;
};

// Goes breadth first. What gets no answer waits until all else is done, and is then asked by another route.
//
// Until the end, a port's peer is what its own probe found, or else the first port whose probe led to it. So two ends
// can disagree, if a cable was moved meanwhile or two devices have one GUID.
class Walk {
 public:
  Walk(mad::Service& service, const LocalPort& port, Cancelled cancelled)
      : service_(service), cancelled_(std::move(cancelled)) {
    topology_.local_port = port;
  }

  // False if the local port does not answer.
  Result<bool> start() {
    std::optional<NodeInfo> own;
    const auto ask = [&](std::size_t /*index*/, mad::Channel& channel) { return ask_local_port(channel, own); };
    if (const auto ran = service_.run({topology_.local_port, 1, ask, cancelled_}); !ran) return fail(ran.error());
    if (!own) return false;
    topology_.local_device = add_device(*own, {});
    own_port_ = own->port;
    return true;
  }

  Result<Topology> finish() {
    auto ran = explore();
    if (ran && look_again_at_doubtful_ports()) ran = explore();
    if (!ran) return fail(ran.error());
    if (const Port* own = device(*topology_.local_device).find_port(own_port_);
        own != nullptr && !has_link(own->state)) {
      return fail("{} port {} {}", topology_.local_port.device, topology_.local_port.number,
                  own->state == PortState::down ? "is down" : "does not report its state");
    }
    settle_links();
    drop_adapters_without_link();
    topology_.finish();
    return std::move(topology_);
  }

 private:
  Device& device(DeviceIndex index) { return topology_.devices[index]; }
  Port& port_at(Socket socket) { return *device(socket.first).find_port(socket.second); }
  Socket peer_of(Socket socket) { return {port_at(socket).peer, port_at(socket).peer_port}; }
  void set_peer(Socket socket, Socket peer) { std::tie(port_at(socket).peer, port_at(socket).peer_port) = peer; }
  void clear_peer(Socket socket) { set_peer(socket, {Port::kNoPeer, 0}); }

  // No route leads through an adapter, and only one plane of our own is a way out.
  bool is_way_out(Socket socket) {
    return device(socket.first).is_switch() || socket == Socket(*topology_.local_device, own_port_);
  }

  Route route_out_of(Socket socket) {
    Route route = *device(socket.first).route;
    route.push_back(socket.second);
    return route;
  }

  static mad::Task<> ask_local_port(mad::Channel& channel, std::optional<NodeInfo>& own) {
    const auto request = mad::Request::directed(IB_ATTR_NODE_INFO, {});
    mad::Reply reply = co_await channel.ask(request);
    if (!reply.ok()) reply = co_await channel.ask(request);
    if (reply.ok()) own = NodeInfo::decode(reply.data);
    if (reply.timed_out()) channel.note_refusal(request);
  }

  mad::Task<> converse(mad::Channel& channel, Visit& visit) {
    Device& visited = device(visit.device);
    const Socket entry(visit.device, visit.way_in);
    const bool is_plane = !visited.is_switch() && visit.way_in != 0 && port_at(entry).has_peer();
    const Route route = is_plane ? route_out_of(peer_of(entry)) : *visited.route;
    if (!visit.ports.empty()) {
      PortsRead read = co_await read_ports(channel, route, visited, visit.ports, may_run_fdr10_[visit.device]);
      if (read.unanswered.size() == visit.ports.size()) co_return;
      has_answer_ = true;
      if (visit.device == topology_.local_device) topology_.sm_lid = read.sm_lid;
      visit.ports = std::move(read.unanswered);
    }
    if (!visit.lacks_name) co_return;
    const bool has_name = co_await read_description(channel, route, visited);
    visit.lacks_name = !has_name;
    has_answer_ |= has_name;
  }

  mad::Task<> converse(mad::Channel& channel, Probe& probe) {
    const Route route = route_out_of(probe.from);
    const mad::Reply reply = co_await channel.ask(mad::Request::directed(IB_ATTR_NODE_INFO, route));
    if (reply.ok()) probe.node = NodeInfo::decode(reply.data);
    has_answer_ |= probe.node.has_value();
  }

  // In a mixed order, since neighbouring ports often lead to the same device.
  Result<> send(Steps& steps, Duration longest_try) {
    std::vector<std::uint32_t> order(steps.visits.size() + steps.probes.size());
    std::iota(order.begin(), order.end(), 0U);
    std::ranges::shuffle(order, chance_);
    const auto start = [&](std::size_t turn, mad::Channel& channel) {
      const std::size_t step = order[turn];
      return step < steps.visits.size() ? converse(channel, steps.visits[step])
                                        : converse(channel, steps.probes[step - steps.visits.size()]);
    };
    return service_.run({.port = topology_.local_port,
                         .count = order.size(),
                         .converse = start,
                         .cancelled = cancelled_,
                         .priority = mad::Priority::background,
                         .longest_try = longest_try,
                         .most_conversations = mad::Limits::kMostSmps,
                         .most_in_a_conversation = kMostSmpsToADevice,
                         .most_retries = 0});
  }

  // The answers are taken in the order of the steps, so the result does not depend on which came first.
  Result<> take_steps(Steps steps, Duration longest_try) {
    const std::vector<Visit> before = steps.visits;
    if (auto sent = send(steps, longest_try); !sent) return sent;
    if (cancelled_()) return fail(Error::Cause::timed_out, "discovery was stopped");
    for (std::size_t index = 0; index < before.size(); ++index) {
      Visit& visit = steps.visits[index];
      for (const std::uint8_t number : before[index].ports) {
        if (number != visit.way_in && std::ranges::count(visit.ports, number) == 0) add_probe({visit.device, number});
      }
      if (!visit.is_done()) late_.visits.push_back(std::move(visit));
    }
    for (const Probe& probe : steps.probes) {
      if (port_count_ > kMostWalkedPorts || topology_.devices.size() > kMostWalkedDevices)
        return fail("the fabric claims more than {} devices or {} ports", kMostWalkedDevices, kMostWalkedPorts);
      probe.node ? place(probe.from, *probe.node) : late_.probes.push_back(probe);
    }
    return {};
  }

  void add_probe(Socket from) {
    if (!is_way_out(from) || !has_link(port_at(from).state)) return;
    if (device(from.first).route->size() > kMostHops) {
      ++topology_.blind_spots;
    } else {
      next_.probes.push_back({from});
    }
  }

  DeviceIndex add_device(const NodeInfo& node, Route route) {
    const auto index = static_cast<DeviceIndex>(topology_.devices.size());
    Visit& visit = next_.visits.emplace_back(Visit{index, {}, route.empty() ? std::uint8_t{0} : node.port, true});
    Device& added = topology_.devices.emplace_back(node.new_device());
    added.route = std::move(route);
    for (const Port& port : added.ports) visit.ports.push_back(port.number);
    port_count_ += added.ports.size();
    may_run_fdr10_.push_back(node.may_run_fdr10);
    by_guid_.emplace(node.guid, index);
    return index;
  }

  void place(Socket from, const NodeInfo& node) {
    const auto [first, last] = by_guid_.equal_range(node.guid);
    const auto known = std::find_if(first, last, [&](const auto& entry) {
      return device(entry.second).node_guid == node.node_guid && device(entry.second).type == node.type;
    });
    const Socket far(known != last ? known->second : add_device(node, route_out_of(from)), node.port);
    std::vector<Port>& ports = device(far.first).ports;
    if (!node.is_switch() && device(far.first).find_port(far.second) == nullptr) {  // A further plane.
      ports.insert(std::ranges::lower_bound(ports, far.second, {}, &Port::number), {.number = far.second});
      ++port_count_;
      next_.visits.push_back({far.first, {far.second}, far.second});
    }
    if (device(far.first).find_port(far.second) == nullptr || far == from) {
      clear_peer(from);
      topology_.guid_clashes.push_back({device(from.first).guid, from.second, node.guid});
      return;
    }
    set_peer(from, far);
    if (!port_at(far).has_peer()) set_peer(far, from);
  }

  Result<> explore() {
    Duration timeout = kShortTry;
    for (unsigned vain_rounds = 0;;) {
      while (!next_.empty()) {
        if (auto ran = take_steps(std::exchange(next_, {}), kShortTry); !ran) return ran;
      }
      std::erase_if(late_.probes, [&](const Probe& probe) { return port_at(probe.from).has_peer(); });
      if (late_.empty() || vain_rounds == kMostRoundsWithoutAnswer) return {};
      avoid_the_routes_that_failed();
      // If a whole round was in vain, a few patient requests show whether those devices are only slow.
      const bool is_sample = vain_rounds > 0;
      has_answer_ = false;
      if (auto ran =
              take_steps(is_sample ? take_sample() : std::exchange(late_, {}), is_sample ? kLongestDuration : timeout);
          !ran)
        return ran;
      if (has_answer_ && is_sample) timeout = kLongestDuration;
      vain_rounds = has_answer_ ? 0 : vain_rounds + 1;
    }
  }

  Steps take_sample() {
    Steps sample;
    const auto take = [](auto& from, auto& to, std::size_t most) {
      const auto end = from.begin() + static_cast<std::ptrdiff_t>(std::min(most, from.size()));
      to.assign(from.begin(), end);
      from.erase(from.begin(), end);
    };
    take(late_.visits, sample.visits, mad::Limits::kMostSmps / 2);
    take(late_.probes, sample.probes, mad::Limits::kMostSmps - sample.visits.size());
    return sample;
  }

  void avoid_the_routes_that_failed() {
    std::vector<bool> avoided(topology_.devices.size());
    const auto avoid_the_way_to = [&](DeviceIndex target) {
      DeviceIndex at = *topology_.local_device;
      for (const std::uint8_t exit : *device(target).route) {
        const Port* port = device(at).find_port(exit);
        if (port == nullptr || !port->has_peer()) return;
        avoided[at = port->peer] = true;
      }
    };
    for (const Visit& visit : late_.visits) avoid_the_way_to(visit.device);
    for (const Probe& probe : late_.probes) avoid_the_way_to(probe.from.first);
    route_around(topology_, avoided);
  }

  template <class Act>
  void for_each_socket(Act act) {
    for (DeviceIndex index = 0; index < topology_.devices.size(); ++index) {
      for (const Port& port : device(index).ports) act(Socket(index, port.number));
    }
  }

  bool do_ends_agree(Socket socket) {
    const Socket far = peer_of(socket);
    return peer_of(far) == socket && port_at(socket).state != PortState::down && port_at(far).state != PortState::down;
  }

  // Links go up and down during a walk. So a contradiction, or a device that has fallen silent, counts only if it
  // stays.
  bool look_again_at_doubtful_ports() {
    std::set<Socket> doubtful;
    for_each_socket([&](Socket socket) {
      if (!port_at(socket).has_peer()) return;
      const Socket far = peer_of(socket);
      const bool is_unread_adapter = !device(far.first).is_switch() && port_at(far).state == PortState::unknown;
      if (do_ends_agree(socket) && !is_unread_adapter) return;
      doubtful.insert({socket, far});
      if (port_at(far).has_peer()) doubtful.insert(peer_of(far));
    });
    for (const Socket& socket : doubtful) {
      if (is_way_out(socket)) next_.visits.push_back({socket.first, {socket.second}});
    }
    // An adapter's port is read by the way that was found to it.
    for (const Socket& socket : doubtful) {
      if (!is_way_out(socket) && port_at(socket).state == PortState::down)
        next_.visits.push_back({socket.first, {socket.second}, socket.second});
    }
    return !doubtful.empty();
  }

  void settle_links() {
    // A cable that has left one port may have been found at another.
    for_each_socket([&](Socket socket) {
      if (port_at(socket).state == PortState::down) clear_peer(socket);
    });
    for_each_socket([&](Socket socket) {
      const Socket far = peer_of(socket);
      if (!port_at(socket).has_peer() || !is_way_out(socket) || is_way_out(far) || !port_at(far).has_peer()) return;
      if (peer_of(peer_of(far)) != far) set_peer(far, socket);
    });
    std::vector<Socket> loose;
    for_each_socket([&](Socket socket) {
      Port& port = port_at(socket);
      port.peer_is_silent = !port.has_peer() && has_link(port.state) && !has_clash_at(socket);
      if (!port.has_peer() || do_ends_agree(socket)) return;
      loose.push_back(socket);
      const Socket far = peer_of(socket);
      if (!is_way_out(socket) || !has_link(port.state)) return;
      if (port_at(far).has_peer()) {
        topology_.guid_clashes.push_back({device(socket.first).guid, socket.second, device(far.first).guid});
      } else if (device(far.first).is_switch()) {
        ++topology_.blind_spots;
      }
    });
    for (const Socket& socket : loose) clear_peer(socket);
    topology_.blind_spots += std::ranges::count_if(
        late_.visits, [&](const Visit& visit) { return device(visit.device).is_switch() && !visit.ports.empty(); });
  }

  bool has_clash_at(Socket socket) {
    return std::ranges::any_of(topology_.guid_clashes, [&](const GuidClash& clash) {
      return clash.guid == device(socket.first).guid && clash.port == socket.second;
    });
  }

  void drop_adapters_without_link() {
    std::vector<bool> stays;
    for (Device& each : topology_.devices) {
      const bool is_kept_whole = each.is_switch() || stays.size() == topology_.local_device;
      if (!is_kept_whole) std::erase_if(each.ports, [](const Port& port) { return !port.has_peer(); });
      stays.push_back(!each.ports.empty());
    }
    if (std::ranges::count(stays, false) > 0) topology_.keep_only(stays);
  }

  mad::Service& service_;
  const Cancelled cancelled_;
  Topology topology_;
  std::uint8_t own_port_ = 0;
  std::unordered_multimap<Guid, DeviceIndex> by_guid_;
  std::vector<bool> may_run_fdr10_;  // By device.
  std::size_t port_count_ = 0;
  Steps next_;
  Steps late_;
  bool has_answer_ = false;
  std::minstd_rand chance_{std::random_device()()};
};

}  // namespace

Result<Topology> walk_fabric(mad::Service& service, const LocalPort& port, const BackendOptions& options,
                             const Cancelled& cancelled) {
  const Duration limit = options.discovery_may_go_on ? kLongestDiscovery : options.discovery_timeout;
  const Time deadline = Steady::now() + limit;
  Walk walk(service, port, [&] { return cancelled() || Steady::now() >= deadline; });
  auto topology = walk.start().and_then([&](bool has_answered) -> Result<Topology> {
    if (has_answered) return walk.finish();
    return fail("no answer to discovery on {} port {}; {}", port.device, port.number,
                options.m_key_path.empty() ? "does the fabric need --fabric.m-key-file?"
                                           : "is its M_Key the one in --fabric.m-key-file?");
  });
  if (!topology && Steady::now() >= deadline)
    return fail(Error::Cause::timed_out, "discovery did not finish in {}{}", format_duration(limit),
                options.discovery_may_go_on ? "" : " (--ibnetdiscover.timeout)");
  if (topology) name_silent_peers(*topology, service, cancelled);
  return topology;
}

}  // namespace ibx::sources
