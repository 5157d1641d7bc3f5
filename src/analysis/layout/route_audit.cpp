#include "infiniband_exporter/analysis/layout/route_audit.h"

#include <algorithm>
#include <bitset>

#include "infiniband_exporter/analysis/layout/tiers.h"
#include "infiniband_exporter/model/chips.h"

namespace ibx::analysis {
namespace {

// Follows the routes to one LID at a time from all leaves. Each switch is passed once for each LID.
class RouteWalker {
 public:
  RouteWalker(const Topology& topology, const ForwardingTables& tables, const std::set<Guid>& static_switches,
              RouteAudit& audit)
      : topology_(topology), static_switches_(static_switches), audit_(audit), switches_(topology.devices.size()) {
    for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
      const Device& device = topology.devices[index];
      if (is_target(device)) switches_[device.ports.front().peer].hosts.push_back(index);
      if (!device.is_switch()) continue;
      const auto table = tables.find(device.guid);
      if (table == tables.end()) audit.unread.push_back(index);
      switches_[index].table = table != tables.end() ? &table->second : nullptr;
      switches_[index].exits.resize(device.ports.empty() ? 1 : device.ports.back().number + 1);
      for (const Port& port : device.ports) switches_[index].exits[port.number].port = &port;
    }
    for (DeviceIndex index = 0; index < switches_.size(); ++index) {
      if (!switches_[index].hosts.empty()) leaves_.push_back(index);
    }
  }

  void walk_all() {
    for (const DeviceIndex leaf : leaves_) {
      for (const DeviceIndex host : switches_[leaf].hosts) {
        const Device& target = topology_.devices[host];
        for (unsigned offset = 0; offset < 1U << target.lmc; ++offset) walk_to(host, target.lid + offset);
      }
    }
  }

  // A depth-first search for a ring of links, each of which waits for the next.
  void find_credit_loop() {
    std::vector<Frame> stack;
    for (DeviceIndex index = 0; index < switches_.size(); ++index) {
      for (Exit& exit : switches_[index].exits) {
        if (exit.mark == Mark::unseen && search_from(index, exit, stack)) return;
      }
    }
  }

  void find_uneven_uplinks() {
    constexpr unsigned kLeastExcess = 4;  // Dividing the routes evenly leaves small differences.
    const auto tiers = find_tiers(topology_);
    for (DeviceIndex index = 0; index < switches_.size(); ++index) {
      RouteAudit::Uneven worst{index};
      unsigned uplinks = 0;
      unsigned routes = 0;
      for (const Exit& exit : switches_[index].exits) {
        if (exit.port == nullptr || !exit.port->has_peer() || tiers[exit.port->peer] <= tiers[index]) continue;
        ++uplinks;
        routes += exit.routes;
        if (exit.routes > worst.routes) worst = {index, exit.port->number, exit.routes};
      }
      worst.mean = uplinks > 1 ? (routes - worst.routes) / (uplinks - 1) : worst.routes;
      // A spine's few links to leaves without hosts look like uplinks, and carry nothing.
      const bool is_of_fat_tree = tiers[index] == 0U || worst.mean > 0;
      if (is_of_fat_tree && worst.routes >= 3 * worst.mean + kLeastExcess) audit_.uneven.push_back(worst);
    }
  }

 private:
  enum class Mark : std::uint8_t { unseen, on_stack, done };
  struct Wait {
    std::uint8_t next_port;  // At the peer.
    DeviceIndex from;
    Lid lid;
  };
  struct Exit {
    const Port* port = nullptr;
    unsigned routes = 0;
    std::bitset<256> waits_for{};
    std::vector<Wait> waits{};
    Mark mark = Mark::unseen;
  };
  struct Switch {
    const std::vector<std::uint8_t>* table = nullptr;
    std::vector<Exit> exits{};  // By port.
    std::vector<DeviceIndex> hosts{};
    std::uint64_t walk = 0;  // The latest that passed it.
  };
  struct Frame {
    DeviceIndex at;
    Exit* exit;
    std::size_t tried = 0;
  };

  bool is_target(const Device& device) const {
    if (!device.is_host() || device.repeats_guid || !is_unicast(device.lid) || device.ports.size() != 1) return false;
    const Port& port = device.ports.front();
    return port.state == PortState::active && port.has_peer() && topology_.devices[port.peer].is_switch();
  }

  void walk_to(DeviceIndex target, Lid lid) {
    const std::uint64_t first_walk = walks_ + 1;
    for (const DeviceIndex leaf : leaves_) {
      const std::vector<DeviceIndex>& hosts = switches_[leaf].hosts;
      const DeviceIndex from = hosts.front() != target ? hosts.front() : hosts.back();
      if (from != target) walk(leaf, from, target, lid, first_walk);
    }
  }

  void walk(DeviceIndex at, DeviceIndex from, DeviceIndex target, Lid lid, std::uint64_t first_walk) {
    using enum Trace::Ending;
    constexpr std::uint8_t kNoExit = 255;
    ++walks_;
    for (Exit* entry = nullptr; switches_[at].table != nullptr;) {
      Switch& here = switches_[at];
      const std::uint8_t number = lid < here.table->size() ? (*here.table)[lid] : kNoExit;
      Exit* exit = number < here.exits.size() && here.exits[number].port != nullptr ? &here.exits[number] : nullptr;
      const auto end = [&](Trace::Ending ending) { audit_.dead_ends.push_back({at, number, ending, target, lid}); };
      if (here.walk == walks_) return end(loop);
      if (entry != nullptr && exit != nullptr) add_wait(*entry, at, {number, from, lid});
      if (std::exchange(here.walk, walks_) >= first_walk) return;
      if (exit == nullptr) return end(number == 0 ? wrong_device : no_route);
      if (exit->port->state == PortState::down) return end(dead_port);
      ++exit->routes;
      if (!exit->port->has_peer() || exit->port->peer == target) return;
      if (!topology_.devices[exit->port->peer].is_switch()) return end(wrong_device);
      entry = exit;
      at = exit->port->peer;
    }
  }

  // Quantum switches usually route adaptively, by tables that are not these.
  void add_wait(Exit& entry, DeviceIndex at, Wait wait) {
    if (entry.waits_for[wait.next_port]) return;
    entry.waits_for.set(wait.next_port);
    if (chip::is_quantum(topology_.devices[at].model) && !static_switches_.contains(topology_.devices[at].guid)) {
      audit_.may_be_adaptive = true;
    } else {
      entry.waits.push_back(wait);
    }
  }

  bool search_from(DeviceIndex at, Exit& start, std::vector<Frame>& stack) {
    for (stack = {{at, &start}}; !stack.empty();) {
      Frame& top = stack.back();
      top.exit->mark = Mark::on_stack;
      if (top.tried == top.exit->waits.size()) {
        top.exit->mark = Mark::done;
        stack.pop_back();
        continue;
      }
      const DeviceIndex peer = top.exit->port->peer;
      Exit& next = switches_[peer].exits[top.exit->waits[top.tried++].next_port];
      if (next.mark == Mark::unseen) stack.push_back({peer, &next});
      if (next.mark != Mark::on_stack) continue;
      for (auto frame = std::ranges::find(stack, &next, &Frame::exit); frame != stack.end(); ++frame) {
        const Wait& wait = frame->exit->waits[frame->tried - 1];
        audit_.credit_loop.push_back({frame->at, frame->exit->port->number, wait.from, wait.lid});
      }
      return true;
    }
    return false;
  }

  const Topology& topology_;
  const std::set<Guid>& static_switches_;
  RouteAudit& audit_;
  std::vector<Switch> switches_;  // By DeviceIndex.
  std::vector<DeviceIndex> leaves_;
  std::uint64_t walks_ = 0;
};

}  // namespace

RouteAudit audit_routes(const Topology& topology, const ForwardingTables& tables,
                        const std::set<Guid>& static_switches) {
  RouteAudit audit;
  RouteWalker walker(topology, tables, static_switches, audit);
  walker.walk_all();
  // Broken routes are the cause to report. They make rings and loads that are gone once they are repaired.
  if (!audit.dead_ends.empty()) return audit;
  walker.find_credit_loop();
  walker.find_uneven_uplinks();
  return audit;
}

}  // namespace ibx::analysis
