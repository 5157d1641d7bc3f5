#include "infiniband_exporter/analysis/layout/leaf_groups.h"

#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/base/disjoint_sets.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/planes.h"

namespace ibx::analysis {
namespace {

constexpr std::string_view kTop = "top";

class LeafGrouper {
 public:
  explicit LeafGrouper(const state::World& world) {
    if (world.fabric_is_current()) add_fabric(*world.topology, *world.departures);
    for (const state::Member& member : world.members()) add_ethernet(member);
  }

  LeafGroups group() {
    constexpr std::size_t kMostAdapters = 64;  // With more, it is a name that many hosts have.
    std::erase_if(hosts_, [&](const auto& entry) {
      const bool is_common = entry.second.leaves.size() > kMostAdapters;
      nameless_ += is_common ? entry.second.leaves.size() : 0;
      return is_common;
    });
    join_leaves();
    std::map<Guid, std::vector<std::string>> members;
    for (const auto& [key, host] : hosts_) members[group_of(host)].push_back(host.name);
    DisjointSets spine_groups = join_by_spines(members);
    LeafGroups found{.nameless_adapters = nameless_};
    const std::map<Guid, std::string> names = name_groups(members);
    for (auto& [leaf, hosts] : members) {
      std::ranges::sort(hosts, is_naturally_before);
      found.groups.push_back({names.at(leaf), "spines-" + names.at(spine_groups.find(leaf)), std::move(hosts)});
    }
    std::ranges::sort(found.groups, is_naturally_before, &LeafGroups::Group::name);
    return found;
  }

 private:
  struct Host {
    std::string name{};
    std::map<Guid, Guid> leaves{};  // By adapter.
  };

  // The chips of an XDR switch are one.
  Guid add_switch(const Identity& device) {
    const Guid id = device.chassis != 0 ? device.chassis : device.guid;
    const std::string name = display_name(device.name, device.guid, /*has_namesake=*/false);
    std::string& kept = switch_names_.try_emplace(id, name).first->second;
    kept = std::min(kept, name);
    return id;
  }

  void add_host(std::string_view name, Guid adapter, Guid leaf) {
    if (!is_plain_host_name(name)) return;
    Host& host = hosts_[host_key(name)];
    host.name = std::max(host.name, std::string(name));
    host.leaves.try_emplace(adapter, leaf);
  }

  void add_link(const Identity& device, const Identity& peer) {
    if (!device.is_switch()) return;
    if (peer.is_host()) add_host(peer.host_name(), peer.guid, add_switch(device));
    if (peer.is_switch()) switch_links_.emplace_back(add_switch(device), add_switch(peer));
  }

  // A cable that is plugged in overrules where its adapter once was.
  void add_fabric(const Topology& topology, const Departures& departures) {
    for (const Device& device : topology.devices) {
      if (device.is_host() && !is_plain_host_name(device.host_name())) ++nameless_;
      for (const Port& port : device.ports) {
        if (port.has_peer()) add_link(device, topology.devices[port.peer]);
      }
    }
    for (const LostLink& link : departures.links) {
      const auto index = topology.find(link.guid);
      const VanishedDevice* vanished = departures.find_device(link.guid);
      if (!index && vanished == nullptr) continue;
      const Identity& device = index ? topology.devices[*index] : vanished->identity;
      add_link(device, link.peer);
      add_link(link.peer, device);
    }
  }

  void add_ethernet(const state::Member& member) {
    for (const state::MemberPort& port : member.report->ports) {
      if (!port.is_ethernet || port.place.peer.empty()) continue;
      const Guid leaf = made_up_guid(MadeUp::ethernet_switch, port.place.peer);
      switch_names_[leaf] = port.place.peer;
      add_host(member.name, made_up_guid(MadeUp::adapter, port.rail()), leaf);
    }
  }

  static std::set<Guid> leaves_of(const Host& host) {
    std::set<Guid> leaves;
    for (const auto& [adapter, leaf] : host.leaves) leaves.insert(leaf);
    return leaves;
  }

  // Two leaves are of one group if most hosts of each are at the other. So a cable at a wrong leaf joins none, and
  // neither does a leaf that serves several groups, as for storage.
  void join_leaves() {
    std::map<std::pair<Guid, Guid>, unsigned> shared;
    for (const auto& [key, host] : hosts_) {
      const std::set<Guid> leaves = leaves_of(host);
      for (auto leaf = leaves.begin(); leaf != leaves.end(); ++leaf) {
        ++hosts_at_[*leaf];
        for (auto other = std::next(leaf); other != leaves.end(); ++other) ++shared[{*leaf, *other}];
      }
    }
    for (const auto& [leaves, count] : shared) {
      if (2 * count > std::max(hosts_at_[leaves.first], hosts_at_[leaves.second]))
        groups_.join(leaves.first, leaves.second);
    }
  }

  // Where most of its cables lead. Of equals, the leaf with fewer hosts says more about who is close.
  Guid group_of(const Host& host) {
    std::map<Guid, unsigned> cables;
    for (const auto& [adapter, leaf] : host.leaves) ++cables[groups_.find(leaf)];
    return std::ranges::max_element(
               cables, {},
               [&](const auto& entry) { return std::pair(entry.second, -static_cast<long>(hosts_at_[entry.first])); })
        ->first;
  }

  // Only the leaves of a group that has hosts are leaves here. LLDP shows no spines, so Ethernet has one spine group.
  DisjointSets join_by_spines(const std::map<Guid, std::vector<std::string>>& members) {
    DisjointSets joined;
    std::unordered_map<Guid, Guid> group_below;  // By spine.
    for (const auto& [near, far] : switch_links_) {
      const Guid group = groups_.find(near);
      if (members.contains(group)) joined.join(group, group_below.try_emplace(far, group).first->second);
      if (members.contains(group) && members.contains(groups_.find(far))) joined.join(group, groups_.find(far));
    }
    for (const auto& [group, hosts] : switch_links_.empty() ? members : std::map<Guid, std::vector<std::string>>())
      joined.join(group, members.begin()->first);
    return joined;
  }

  // After its leaf with the lowest GUID. The name fits Slurm and a label of Kubernetes, also after "spines-".
  std::map<Guid, std::string> name_groups(const std::map<Guid, std::vector<std::string>>& members) {
    constexpr std::size_t kLongestName = 56;
    std::map<std::string, unsigned> uses;
    const auto plain = [](std::string name) {
      std::ranges::replace_if(
          name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; }, '-');
      return name;
    };
    for (const auto& [id, name] : switch_names_) ++uses[plain(name)];
    std::map<Guid, std::string> names;
    for (const auto& [leaf, hosts] : members) {
      const std::string name = plain(switch_names_.at(leaf));
      const bool is_reserved =
          name == kTop || name == kUnplaced || name.starts_with("spines-") || name.starts_with("S-");
      const bool fits =
          is_plain_host_name(name) && name.size() <= kLongestName && name.back() != '-' && name.back() != '_';
      names[leaf] = fits && !is_reserved && uses[name] == 1 ? name : fmt::format("S-{:016x}", leaf);
    }
    return names;
  }

  std::map<std::string, Host> hosts_;  // By host_key().
  std::size_t nameless_ = 0;
  std::unordered_map<Guid, std::string> switch_names_;
  std::vector<std::pair<Guid, Guid>> switch_links_;  // Each from both of its ends.
  std::unordered_map<Guid, unsigned> hosts_at_;
  DisjointSets groups_;
};

}  // namespace

bool is_plain_host_name(std::string_view name) {
  return !name.empty() && name.size() <= 253 && std::isalnum(static_cast<unsigned char>(name.front())) != 0 &&
         std::ranges::all_of(name, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
         });
}

std::string host_key(std::string_view name) { return to_lower(name.substr(0, name.find('.'))); }

LeafGroups find_leaf_groups(const state::World& world) {
  LeafGroups found = LeafGrouper(world).group();
  found.checked = count_checked(world);
  found.checked.local_adapters = found.checked.data_ports = found.checked.active_data_ports = 0;
  if (world.fabric_is_current() && world.topology->blind_spots > 0)
    found.doubts.emplace_back("hosts may be missing, since a part of the fabric could not be read");
  if (world.watch.dump && !world.watch.dump->damage.empty()) found.doubts.push_back(world.watch.dump->damage);
  for (const state::Member& member : world.members()) {
    if (!world.fabric_is_current() && !member.is_answering() && member.report->ports.empty() && found.doubts.size() < 5)
      found.doubts.push_back(fmt::format("the daemon of {} has not answered", member.name));
  }
  return found;
}

formats::SlurmTree as_slurm_tree(const LeafGroups& fabric, const std::vector<std::string>& nodes) {
  std::map<std::string, std::string> unplaced;
  for (const std::string& node : nodes) unplaced[host_key(node)] = node;
  formats::SlurmTree tree;
  std::map<std::string, std::vector<std::string>, decltype(&is_naturally_before)> spine_groups(is_naturally_before);
  for (const LeafGroups::Group& group : fabric.groups) {
    formats::SlurmSwitch leaf{group.name};
    for (const std::string& host : group.hosts) {
      if (nodes.empty()) leaf.nodes.push_back(host.substr(0, host.find('.')));
      if (auto node = unplaced.extract(host_key(host))) leaf.nodes.push_back(std::move(node.mapped()));
    }
    if (leaf.nodes.empty()) continue;
    spine_groups[group.spine_group].push_back(leaf.name);
    tree.push_back(std::move(leaf));
  }
  // Slurm advises few levels, so a tier of spines is listed only where it tells some leaves from others.
  const bool has_tier = spine_groups.size() > 1 && spine_groups.size() < tree.size();
  formats::SlurmSwitch top{std::string(kTop)};
  for (const auto& [name, leaves] : spine_groups) {
    if (has_tier) tree.push_back({.name = name, .children = leaves});
    std::ranges::copy(has_tier ? std::vector{name} : leaves, std::back_inserter(top.children));
  }
  if (!unplaced.empty()) {
    formats::SlurmSwitch& leaf = tree.emplace_back(formats::SlurmSwitch{std::string(kUnplaced)});
    for (const auto& [key, node] : unplaced) leaf.nodes.push_back(node);
    top.children.push_back(leaf.name);
  }
  tree.push_back(std::move(top));
  return tree;
}

}  // namespace ibx::analysis
