#include <numeric>
#include <set>

#include "infiniband_exporter/analysis/layout/audit.h"

namespace ibx::analysis {
namespace {

constexpr unsigned kFewestLikeHosts = 4;

// The key that more than half of `total` have.
template <class Key>
std::optional<Key> majority_in(const std::map<Key, unsigned>& counts, std::size_t total) {
  const auto found =
      std::ranges::find_if(counts, [&](const auto& entry) { return std::size_t{2} * entry.second > total; });
  return found != counts.end() ? std::optional(found->first) : std::nullopt;
}

// Hosts that name their adapters alike have one style. For each style, a leaf's rail is the name that a clear majority
// has there. Leaves that serve the same hosts are a group.
class RailFinder {
 public:
  explicit RailFinder(const Topology& topology) : devices_(topology.devices) {
    rails_.is_judged.resize(devices_.size());
    is_of_known_host_.resize(devices_.size());
  }

  Rails find() {
    gather_hosts();
    find_styles();
    find_rail_leaves();
    find_groups();
    for (Host& host : hosts_) join_group(host);
    for (Host& host : hosts_) find_misplaced(host);
    pair_up_misplaced();
    for (const auto& [id, group] : groups_) {
      for (const DeviceIndex leaf : group.leaves) find_lacks_at(leaf, group);
      find_lacks_of_a_leaf(group);
    }
    return std::move(rails_);
  }

 private:
  using Names = std::vector<std::string_view>;
  struct Adapter {
    std::string_view rail;
    DeviceIndex index;
    DeviceIndex leaf;
    unsigned leaf_port;
    std::optional<DeviceIndex> right_leaf{};  // Set if it is misplaced.
  };
  struct Host {
    std::vector<Adapter> adapters{};  // By rail.
    const Names* style = nullptr;
    std::optional<DeviceIndex> group{};
  };
  struct Rail {
    std::string_view name;
    unsigned count;
  };
  struct Group {
    std::vector<DeviceIndex> leaves{};
    std::vector<const Host*> hosts{};
  };

  // A card's second port is left out, and so are hosts with one adapter, or with two of one name.
  void gather_hosts() {
    std::map<std::string_view, Host> by_name;
    for (DeviceIndex index = 0; index < devices_.size(); ++index) {
      const Device& device = devices_[index];
      const std::string_view host = device.host_name();
      if (host.empty() || device.ports.empty()) continue;
      const Port& port = device.ports.front();
      if (port.number == 1 && port.has_peer() && devices_[port.peer].is_switch())
        by_name[host.substr(0, host.find('.'))].adapters.push_back({rail_of(device), index, port.peer, port.peer_port});
    }
    for (auto& [name, host] : by_name) {
      std::ranges::sort(host.adapters, {}, &Adapter::rail);
      if (host.adapters.size() < 2 ||
          std::ranges::adjacent_find(host.adapters, {}, &Adapter::rail) != host.adapters.end())
        continue;
      for (const Adapter& adapter : host.adapters) is_of_known_host_[adapter.index] = true;
      hosts_.push_back(std::move(host));
    }
  }

  static Names names_of(const Host& host) {
    Names names;
    names.reserve(host.adapters.size());
    for (const Adapter& adapter : host.adapters) names.push_back(adapter.rail);
    return names;
  }

  // A host that lacks a few names has the style of the most common set that has all of its own.
  void find_styles() {
    constexpr std::size_t kMostStyles = 64;
    for (const Host& host : hosts_) ++name_sets_[names_of(host)];
    std::vector<const std::pair<const Names, unsigned>*> common;
    common.reserve(name_sets_.size());
    for (const auto& entry : name_sets_) common.push_back(&entry);
    std::ranges::sort(common, [](const auto* a, const auto* b) {
      return std::forward_as_tuple(b->second, b->first.size(), a->first) <
             std::forward_as_tuple(a->second, a->first.size(), b->first);
    });
    common.resize(std::min(common.size(), kMostStyles));
    for (Host& host : hosts_) {
      const Names& names = name_sets_.find(names_of(host))->first;
      const auto wider = std::ranges::find_if(common, [&](const auto* set) {
        return 2 * names.size() > set->first.size() && std::ranges::includes(set->first, names);
      });
      host.style = wider != common.end() ? &(*wider)->first : &names;
    }
  }

  void find_rail_leaves() {
    std::map<std::pair<DeviceIndex, const Names*>, std::map<std::string_view, unsigned>> seen;
    for (const Host& host : hosts_) {
      for (const Adapter& adapter : host.adapters) {
        ++seen[{adapter.leaf, host.style}][adapter.rail];
        ++hosts_with_name_[adapter.rail];
      }
    }
    for (const auto& [key, names] : seen) {
      unsigned total = 0;
      for (const auto& [name, count] : names) total += count;
      const auto [name, count] = *std::ranges::max_element(names, {}, [](const auto& entry) { return entry.second; });
      if (total < kFewestLikeHosts || 4 * count < 3 * total) continue;
      rail_at_[key] = {name, count};
      Rail& main = main_rail_at_[key.first];
      if (count > main.count) main = {name, count};
    }
  }

  // Two leaves are of one group if most hosts of each are at the other. A leaf that only some of a group's hosts reach
  // joins it too. One that serves several groups, as for storage, joins none.
  void find_groups() {
    std::map<std::pair<DeviceIndex, DeviceIndex>, unsigned> shared;
    for (const Host& host : hosts_) {
      std::set<DeviceIndex> leaves;
      for (const Adapter& adapter : host.adapters) {
        if (main_rail_at_.contains(adapter.leaf)) leaves.insert(adapter.leaf);
      }
      for (const DeviceIndex leaf : leaves) {
        for (const DeviceIndex other : leaves) ++shared[{leaf, other}];
      }
    }
    for (const auto& [leaf, rail] : main_rail_at_) hosts_at_[leaf] = shared[{leaf, leaf}];
    for (const bool is_mutual : {true, false}) {
      for (const auto& [leaves, count] : shared) {
        const auto [leaf, other] = leaves;
        if (leaf == other || group_of_.contains(leaf) || 2 * count <= hosts_at_[leaf]) continue;
        if (is_mutual ? 2 * count > hosts_at_[other] : group_of_.contains(other))
          group_of_[leaf] = group_of_.try_emplace(other, other).first->second;
      }
    }
    for (const auto& [leaf, id] : group_of_) groups_[id].leaves.push_back(leaf);
  }

  void join_group(Host& host) {
    std::map<DeviceIndex, unsigned> votes;
    for (const Adapter& adapter : host.adapters) {
      if (const auto found = group_of_.find(adapter.leaf); found != group_of_.end()) ++votes[found->second];
    }
    host.group = majority_in(votes, host.adapters.size());
    if (!host.group) return;
    groups_[*host.group].hosts.push_back(&host);
    for (const Adapter& adapter : host.adapters) rails_.is_judged[adapter.index] = true;
  }

  std::optional<DeviceIndex> leaf_for(const Host& host, std::string_view rail) const {
    std::optional<DeviceIndex> right;
    for (const DeviceIndex leaf : groups_.at(*host.group).leaves) {
      const auto found = rail_at_.find({leaf, host.style});
      if (found == rail_at_.end() || found->second.name != rail) continue;
      if (right) return std::nullopt;
      right = leaf;
    }
    return right;
  }

  bool is_in_group(DeviceIndex leaf, const Host& host) const {
    const auto found = group_of_.find(leaf);
    return found != group_of_.end() && found->second == host.group;
  }

  // A host that has lost a card, or is of another model, numbers its adapters differently. They are then each at a
  // leaf of their own in the group, only in another order.
  void find_misplaced(Host& host) {
    if (!host.group) return;
    std::vector<std::pair<Adapter*, DeviceIndex>> wrong;
    for (Adapter& adapter : host.adapters) {
      const auto right = leaf_for(host, adapter.rail);
      if (right && right != adapter.leaf && group_of_.contains(adapter.leaf)) wrong.emplace_back(&adapter, *right);
    }
    const bool is_unlike = wrong.size() > 2 && 2 * wrong.size() > host.adapters.size();
    const bool may_be_renumbered = host.adapters.size() < host.style->size();
    for (const auto& [adapter, right] : wrong) {
      const bool is_swapped = std::ranges::any_of(wrong, [&, own = adapter->leaf, right = right](const auto& other) {
        return other.first->leaf == right && other.second == own;
      });
      const bool has_own_leaf =
          is_in_group(adapter->leaf, host) && std::ranges::count(host.adapters, adapter->leaf, &Adapter::leaf) == 1;
      if (is_unlike || (may_be_renumbered && has_own_leaf && !is_swapped)) continue;
      adapter->right_leaf = right;
      rails_.misplaced.push_back({adapter->index, right, rail_at_.at({right, host.style}).count});
    }
  }

  // The list is in the order of the hosts, so two cables of one host find each other first.
  void pair_up_misplaced() {
    std::map<std::pair<DeviceIndex, DeviceIndex>, Rails::Misplaced*> waiting;
    for (Rails::Misplaced& entry : rails_.misplaced) {
      const DeviceIndex at = devices_[entry.adapter].ports.front().peer;
      if (auto other = waiting.extract({entry.leaf, at})) {
        entry.partner = other.mapped()->adapter;
        other.mapped()->partner = entry.adapter;
      } else {
        waiting[{at, entry.leaf}] = &entry;
      }
    }
  }

  bool lacks(const Host& host, DeviceIndex leaf, const Group& group) const {
    std::size_t present = 0;
    for (const Adapter& adapter : host.adapters) {
      const bool counts = adapter.right_leaf || is_in_group(adapter.leaf, host);
      if (adapter.right_leaf.value_or(adapter.leaf) == leaf || (!counts && adapter.rail == main_rail_at_.at(leaf).name))
        return false;
      present += counts ? 1 : 0;
    }
    return 2 * present > group.leaves.size() &&
           host.adapters.size() < std::max(group.leaves.size(), host.style->size());
  }

  // The port that the host has at most of its leaves, as it is at this one.
  const Port* usual_port(const Host& host, DeviceIndex leaf) const {
    std::map<unsigned, unsigned> ports;
    for (const Adapter& adapter : host.adapters) ++ports[adapter.leaf_port];
    const auto number = majority_in(ports, host.adapters.size());
    return number ? devices_[leaf].find_port(*number) : nullptr;
  }

  void add_lack(const Host& host, std::string_view rail, std::optional<DeviceIndex> leaf,
                std::optional<unsigned> port) {
    Rails::Lack& lack = rails_.lacks.emplace_back(Rails::Lack{{}, std::string(rail), leaf, port});
    for (const Adapter& adapter : host.adapters) lack.adapters.push_back(adapter.index);
  }

  // An adapter there that names no host, or names another, may be the one that seems to be missing.
  void find_lacks_at(DeviceIndex leaf, const Group& group) {
    const std::string_view rail = main_rail_at_.at(leaf).name;
    if (std::size_t{2} * hosts_at_[leaf] <= group.hosts.size() &&
        std::size_t{2} * hosts_with_name_[rail] <= hosts_.size())
      return;
    std::set<const Port*> nameless;
    std::set<const Port*> strangers;
    for (const Port& port : devices_[leaf].ports) {
      const Device* peer = port.has_peer() ? &devices_[port.peer] : nullptr;
      if (peer != nullptr ? !peer->is_host() || is_of_known_host_[port.peer] : !has_link(port.state)) continue;
      (peer == nullptr || peer->host_name().empty() || peer->has_namesake ? nameless : strangers).insert(&port);
    }
    std::vector<const Host*> lacking;
    for (const Host* host : group.hosts) {
      if (!lacks(*host, leaf, group)) continue;
      const Port* usual = usual_port(*host, leaf);
      if (nameless.erase(usual) + strangers.erase(usual) == 0) lacking.push_back(host);
    }
    for (const Host* host : nameless.size() < lacking.size() ? lacking : std::vector<const Host*>()) {
      const Port* usual = usual_port(*host, leaf);
      const bool is_dark = usual != nullptr && !has_link(usual->state);
      if (is_dark || (nameless.empty() && strangers.size() < lacking.size()))
        add_lack(*host, rail, leaf, is_dark ? std::optional<unsigned>(usual->number) : std::nullopt);
    }
  }

  // A whole group lacks one rail that the other groups have.
  void find_lacks_of_a_leaf(const Group& group) {
    std::map<std::string_view, std::vector<const Host*>> lacking;
    for (const Host* host : group.hosts) {
      if (host->style->size() < 4 || host->adapters.size() + 1 != host->style->size() ||
          host->adapters.size() < group.leaves.size())
        continue;
      const std::string_view rail = *std::ranges::mismatch(*host->style, names_of(*host)).in1;
      const auto has_rail = [&](const auto& entry) {
        return entry.second.name == rail && group_of_.contains(entry.first);
      };
      if (!leaf_for(*host, rail) && std::ranges::any_of(main_rail_at_, has_rail)) lacking[rail].push_back(host);
    }
    for (const auto& [rail, hosts] : lacking) {
      if (hosts.size() < kFewestLikeHosts) continue;
      for (const Host* host : hosts) add_lack(*host, rail, std::nullopt, std::nullopt);
    }
  }

  const std::vector<Device>& devices_;
  Rails rails_;
  std::vector<Host> hosts_;
  std::vector<bool> is_of_known_host_;
  std::map<Names, unsigned> name_sets_;
  std::map<std::string_view, unsigned> hosts_with_name_;
  std::map<std::pair<DeviceIndex, const Names*>, Rail> rail_at_;  // By leaf and style.
  std::map<DeviceIndex, Rail> main_rail_at_;
  std::map<DeviceIndex, unsigned> hosts_at_;
  std::map<DeviceIndex, DeviceIndex> group_of_;  // A group is known by one of its leaves.
  std::map<DeviceIndex, Group> groups_;
};

}  // namespace

Rails find_rails(const Topology& topology) { return RailFinder(topology).find(); }

}  // namespace ibx::analysis
