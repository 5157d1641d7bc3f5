#include "infiniband_exporter/analysis/layout/audit.h"
#include "infiniband_exporter/model/partitions.h"

namespace ibx::analysis {
namespace {

// Adapters with the same keys are a circle. Tenants have circles of their own by design, so it is no fault to differ.
class IsolationFinder {
 public:
  IsolationFinder(const Topology& topology, const Inventory& inventory) : devices_(topology.devices) {
    for (const auto& [guid, facts] : inventory) {
      const auto index = facts.p_keys ? topology.find(guid) : std::nullopt;
      if (!index || !devices_[*index].is_host()) continue;
      Keys keys = *facts.p_keys;
      std::ranges::sort(keys);
      Circle& circle = *circles_.try_emplace(std::move(keys)).first;
      circle.second.push_back(*index);
      const std::string_view host = devices_[*index].host_name();
      hosts_[host.empty() ? format_guid(guid) : std::string(host)].push_back({*index, &circle});
      ++total_;
    }
  }

  std::vector<IsolatedAdapters> find() {
    for (const Circle& circle : circles_) {
      if (is_clear_majority(circle.second.size(), total_) && talk(circle, circle)) main_ = &circle;
    }
    for (const auto& [name, members] : hosts_) {
      const Circle* usual = usual_of(members);
      for (const Member& member : members) {
        Share& share = shares_[{usual, rail_of(devices_[member.index])}];
        ++share.all;
        share.usual += member.circle == usual ? 1 : 0;
      }
    }
    std::vector<IsolatedAdapters> isolations;
    for (const auto& [name, members] : hosts_) {
      IsolatedAdapters isolated;
      const Circle* usual = usual_of(members);
      for (const Member& member : members) {
        const bool is_stray = strays_from_its_host(member, usual);
        if (!is_stray && !is_alone(member, members)) continue;
        const Circle* like = is_stray ? usual : main_;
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
  using Circle = std::pair<const Keys, std::vector<DeviceIndex>>;
  struct Member {
    DeviceIndex index;
    const Circle* circle;
  };
  struct Share {
    std::size_t usual = 0;
    std::size_t all = 0;
  };

  static bool talk(const Circle& one, const Circle& other) { return share_a_partition(one.first, other.first); }
  static bool is_clear_majority(std::size_t count, std::size_t total) { return count >= 3 && 4 * count >= 3 * total; }

  static const Circle* usual_of(const std::vector<Member>& members) {
    const auto found = std::ranges::find_if(members, [&](const Member& member) {
      return std::size_t{2} * std::ranges::count(members, member.circle, &Member::circle) > members.size();
    });
    return found != members.end() ? found->circle : nullptr;
  }

  // On hosts like this one, the adapter of its name is with the others. One for storage is not.
  bool strays_from_its_host(const Member& member, const Circle* usual) {
    if (usual == nullptr || !talk(*usual, *usual) || talk(*member.circle, *usual)) return false;
    const Share& share = shares_[{usual, rail_of(devices_[member.index])}];
    return is_clear_majority(share.usual, share.all);
  }

  // It reaches no other host, but for those that reach nearly everyone, such as the subnet manager's.
  bool is_alone(const Member& member, const std::vector<Member>& host) const {
    if (main_ == nullptr || talk(*member.circle, *main_)) return false;
    return std::ranges::none_of(circles_, [&](const Circle& other) {
      const bool has_other_hosts = std::ssize(other.second) > std::ranges::count(host, &other, &Member::circle);
      return has_other_hosts && talk(*member.circle, other) && !talk(other, *main_);
    });
  }

  const std::vector<Device>& devices_;
  std::map<Keys, std::vector<DeviceIndex>> circles_;
  std::map<std::string, std::vector<Member>> hosts_;
  std::map<std::pair<const Circle*, std::string_view>, Share> shares_;  // By the host's usual circle, and the rail.
  const Circle* main_ = nullptr;
  std::size_t total_ = 0;
};

}  // namespace

std::vector<IsolatedAdapters> find_isolated_adapters(const Topology& topology, const Inventory& inventory) {
  return IsolationFinder(topology, inventory).find();
}

}  // namespace ibx::analysis
