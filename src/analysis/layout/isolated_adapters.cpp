#include "infiniband_exporter/analysis/layout/audit.h"
#include "infiniband_exporter/model/partitions.h"

namespace ibx::analysis {
namespace {

// Adapters with the same keys are a group. Tenants have groups of their own by design, so it is no fault to differ.
class IsolationFinder {
 public:
  IsolationFinder(const Topology& topology, const Inventory& inventory) : devices_(topology.devices) {
    for (const auto& [guid, facts] : inventory) {
      const auto index = facts.p_keys ? topology.find(guid) : std::nullopt;
      if (!index || !devices_[*index].is_host()) continue;
      Keys keys = *facts.p_keys;
      std::ranges::sort(keys);
      KeyGroup& group = *groups_.try_emplace(std::move(keys)).first;
      group.second.push_back(*index);
      const std::string_view host = devices_[*index].host_name();
      hosts_[host.empty() ? format_guid(guid) : std::string(host)].push_back({*index, &group});
      ++total_;
    }
  }

  std::vector<IsolatedAdapters> find() {
    for (const KeyGroup& group : groups_) {
      if (is_clear_majority(group.second.size(), total_) && talk(group, group)) main_ = &group;
    }
    for (const auto& [name, members] : hosts_) {
      const KeyGroup* usual = usual_of(members);
      for (const Member& member : members) {
        Share& share = shares_[{usual, rail_of(devices_[member.index])}];
        ++share.all;
        share.usual += member.group == usual ? 1 : 0;
      }
    }
    std::vector<IsolatedAdapters> isolations;
    for (const auto& [name, members] : hosts_) {
      IsolatedAdapters isolated;
      const KeyGroup* usual = usual_of(members);
      for (const Member& member : members) {
        const bool is_odd_one_out = differs_from_its_host(member, usual);
        if (!is_odd_one_out && !is_alone(member, members)) continue;
        const KeyGroup* like = is_odd_one_out ? usual : main_;
        if (like == nullptr) continue;
        isolated.adapters.push_back(member.index);
        isolated.like = like->second.front();
      }
      if (!isolated.adapters.empty()) isolations.push_back(std::move(isolated));
    }
    return isolations;
  }

 private:
  using Keys = std::vector<std::uint16_t>;
  using KeyGroup = std::pair<const Keys, std::vector<DeviceIndex>>;
  struct Member {
    DeviceIndex index;
    const KeyGroup* group;
  };
  struct Share {
    std::size_t usual = 0;
    std::size_t all = 0;
  };

  static bool talk(const KeyGroup& one, const KeyGroup& other) { return share_a_partition(one.first, other.first); }
  static bool is_clear_majority(std::size_t count, std::size_t total) { return count >= 3 && 4 * count >= 3 * total; }

  static const KeyGroup* usual_of(const std::vector<Member>& members) {
    const auto found = std::ranges::find_if(members, [&](const Member& member) {
      return std::size_t{2} * std::ranges::count(members, member.group, &Member::group) > members.size();
    });
    return found != members.end() ? found->group : nullptr;
  }

  // On hosts like this one, the adapter of its name is with the others. One for storage is not.
  bool differs_from_its_host(const Member& member, const KeyGroup* usual) {
    if (usual == nullptr || !talk(*usual, *usual) || talk(*member.group, *usual)) return false;
    const Share& share = shares_[{usual, rail_of(devices_[member.index])}];
    return is_clear_majority(share.usual, share.all);
  }

  // It reaches no other host, but for those that reach nearly everyone, such as the subnet manager's.
  bool is_alone(const Member& member, const std::vector<Member>& host) const {
    if (main_ == nullptr || talk(*member.group, *main_)) return false;
    return std::ranges::none_of(groups_, [&](const KeyGroup& other) {
      const bool has_other_hosts = std::ssize(other.second) > std::ranges::count(host, &other, &Member::group);
      return has_other_hosts && talk(*member.group, other) && !talk(other, *main_);
    });
  }

  const std::vector<Device>& devices_;
  std::map<Keys, std::vector<DeviceIndex>> groups_;
  std::map<std::string, std::vector<Member>> hosts_;
  std::map<std::pair<const KeyGroup*, std::string_view>, Share> shares_;  // By the host's usual group, and the rail.
  const KeyGroup* main_ = nullptr;
  std::size_t total_ = 0;
};

}  // namespace

std::vector<IsolatedAdapters> find_isolated_adapters(const Topology& topology, const Inventory& inventory) {
  return IsolationFinder(topology, inventory).find();
}

}  // namespace ibx::analysis
