#include "infiniband_exporter/analysis/checks/congestion.h"

#include <algorithm>
#include <numeric>

#include "infiniband_exporter/analysis/layout/tiers.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

constexpr double kFullLoad = 0.8;  // A port this busy can hold others up without waiting itself.

// A port that waits, or is full.
struct Egress {
  DeviceIndex device = 0;
  const Port* port = nullptr;
  const Waiting* waiting = nullptr;
  double load = 0;
  std::optional<std::size_t> root{};
};

class CongestionTrees {
 public:
  CongestionTrees(const state::World& world, const std::vector<Waiting>& waiting)
      : world_(world), devices_(world.topology->devices), tiers_(find_tiers(*world.topology)) {
    for (const Waiting& wait : waiting) add(wait.device, *devices_[wait.device].find_port(wait.port), &wait);
    for (const auto& [device, arriving] : arriving_at_) add_full_ports(device);
    std::vector<std::size_t> order(egresses_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater(), [&](std::size_t index) { return weight_of(index); });
    std::vector<std::size_t> ends;
    std::ranges::copy_if(order, std::back_inserter(ends),
                         [&](std::size_t index) { return !leads_on(egresses_[index]); });
    spread_from(ends);
    for (const std::size_t index : order) {  // What is left waits in a ring.
      if (!egresses_[index].root) spread_from({index});
    }
  }

  std::vector<CongestionRoot> describe() const {
    std::map<std::size_t, std::pair<std::size_t, std::size_t>> behind;  // How many wait, and how many of them discard.
    for (const Egress& egress : egresses_) {
      if (egress.waiting == nullptr) continue;
      auto& [waits, drops] = behind[*egress.root];
      waits += &egress != &egresses_[*egress.root] ? 1 : 0;
      drops += &egress != &egresses_[*egress.root] && egress.waiting->drops ? 1 : 0;
    }
    std::vector<CongestionRoot> roots;
    for (const auto& [index, counts] : behind) {
      const Egress& root = egresses_[index];
      std::string evidence =
          root.waiting != nullptr ? root.waiting->evidence : fmt::format("is {:.0f}% full", root.load * 100);
      if (counts.first > 0)
        evidence += fmt::format(", and {} behind it", counted(counts.first, "port waits", "ports wait"));
      if (counts.second > 0) evidence += fmt::format(" ({} with discards)", counts.second);
      roots.push_back({place_of_egress(root), fmt::format("{}; inferred cause: {}", evidence, cause_at(root)),
                       counts.second > 0 || (root.waiting != nullptr && root.waiting->drops)});
    }
    return roots;
  }

 private:
  void add(DeviceIndex device, const Port& port, const Waiting* waiting) {
    leaving_[device].push_back(egresses_.size());
    if (waiting != nullptr && devices_[port.peer].is_switch()) arriving_at_[port.peer].push_back(egresses_.size());
    egresses_.push_back({device, &port, waiting, world_.load_of(device, port).value_or(0)});
  }

  void add_full_ports(DeviceIndex device) {
    for (const Port& port : devices_[device].ports) {
      const bool is_known =
          std::ranges::any_of(leaving_[device], [&](std::size_t index) { return egresses_[index].port == &port; });
      if (!is_known && port.has_peer() && world_.load_of(device, port) >= kFullLoad) add(device, port, nullptr);
    }
  }

  // Of the roots at one switch, a slow link is the likeliest to hold others up.
  std::tuple<bool, double, double, std::size_t> weight_of(std::size_t index) const {
    const Egress& egress = egresses_[index];
    return {is_slow(egress.device, *egress.port), egress.waiting != nullptr ? egress.waiting->ticks_per_second : 0,
            egress.load, ~index};
  }

  // Traffic does not turn back, nor go up again once it has come down.
  bool feeds(const Egress& earlier, const Egress& later) const {
    const bool came_down = tiers_[earlier.device] > tiers_[later.device];
    return later.port->peer != earlier.device && !(came_down && tiers_[later.port->peer] > tiers_[later.device]);
  }

  bool leads_on(const Egress& egress) const {
    const auto next = leaving_.find(egress.port->peer);
    return egress.waiting != nullptr && devices_[egress.port->peer].is_switch() && next != leaving_.end() &&
           std::ranges::any_of(next->second, [&](std::size_t index) { return feeds(egress, egresses_[index]); });
  }

  void spread_from(std::vector<std::size_t> queue) {
    std::map<DeviceIndex, std::size_t> first_into;  // Ports that end at one switch wait for the same thing.
    for (const std::size_t index : queue) {
      const Egress& end = egresses_[index];
      const bool is_shared = end.waiting != nullptr && devices_[end.port->peer].is_switch();
      egresses_[index].root = is_shared ? first_into.try_emplace(end.port->peer, index).first->second : index;
    }
    for (std::size_t next = 0; next < queue.size(); ++next) {  // NOLINT(modernize-loop-convert): the queue grows.
      const Egress& later = egresses_[queue[next]];
      for (const std::size_t index : arriving_at_[later.device]) {
        if (egresses_[index].root || !feeds(egresses_[index], later)) continue;
        egresses_[index].root = later.root;
        queue.push_back(index);
      }
    }
  }

  // Than most of the switch's links to the same kind of device.
  bool is_slow(DeviceIndex device, const Port& port) const {
    std::ptrdiff_t balance = 0;
    for (const Port& other : devices_[device].ports) {
      if (&other == &port || !other.has_peer() || devices_[other.peer].is_host() != devices_[port.peer].is_host())
        continue;
      balance += other.rate.bytes_per_second() > port.rate.bytes_per_second() ? 1 : -1;
    }
    return port.rate.known() && balance > 0;
  }

  std::string cause_at(const Egress& root) const {
    const Device& peer = devices_[root.port->peer];
    if (is_slow(root.device, *root.port)) return fmt::format("a slow link ({})", to_string(root.port->rate));
    if (root.load >= kFullLoad) return devices_[root.device].is_switch() ? "many senders" : "it sends at full rate";
    if (!peer.is_switch()) return "a slow host";
    for (const Port& port : peer.ports) {
      if (port.has_peer() && is_slow(root.port->peer, port))
        return fmt::format("a slow link ({}, {})", place_of(peer, port.number).describe(), to_string(port.rate));
    }
    return leads_on(root)
               ? "the routes form a ring"
               : fmt::format("something in or beyond {}, where no port is seen to wait", peer.display_name());
  }

  // At the switch port that waits; an adapter's link is filed at its switch.
  Place place_of_egress(const Egress& egress) const {
    const Device& device = devices_[egress.device];
    const Device& peer = devices_[egress.port->peer];
    if (!device.is_switch()) return place_of_cable(device, egress.port->number, peer, egress.port->peer_port);
    return place_of(device, egress.port->number, &peer, egress.port->peer_port);
  }

  const state::World& world_;
  const std::vector<Device>& devices_;
  const std::vector<std::optional<unsigned>> tiers_;
  std::vector<Egress> egresses_;
  std::map<DeviceIndex, std::vector<std::size_t>> leaving_;
  std::map<DeviceIndex, std::vector<std::size_t>> arriving_at_;
};

}  // namespace

std::vector<CongestionRoot> find_congestion_roots(const state::World& world, const std::vector<Waiting>& waiting) {
  return waiting.empty() ? std::vector<CongestionRoot>() : CongestionTrees(world, waiting).describe();
}

}  // namespace ibx::analysis
