// What the counters had gathered before this exporter first read them.
#include "infiniband_exporter/analysis/checks.h"

namespace ibx::analysis::checks {
namespace {

// On one real, healthy fabric the hosts' links had fallen 23 times in the median and 102 at most, and the links between
// switches 0 and 15 times.
constexpr std::uint64_t kFewestOldDowns = 30;
constexpr std::uint64_t kFewestOldErrors = 1000;
constexpr std::size_t kFewestLikeLinks = 6;

std::uint64_t median_total(std::vector<std::uint64_t>& totals) {
  const auto middle = totals.begin() + std::ssize(totals) / 2;
  std::ranges::nth_element(totals, middle);
  return *middle;
}

// Of one kind of link.
class OldTotals {
 public:
  void add(const Cable& cable, const CheckResult& result) {
    Suspect link{cable};
    for (const Cable::Side& side : cable.sides) {
      if (side.record == nullptr) continue;
      link.downs = std::max<std::uint64_t>(link.downs, side.record->downs_before_us);
      link.errors += side.record->errors_before_us;
    }
    downs_.push_back(link.downs);
    errors_.push_back(link.errors);
    const bool has_finding = !result.standing.empty() && result.standing_at(cable.key()) != nullptr;
    if (link.downs >= kFewestOldDowns || link.errors >= kFewestOldErrors || has_finding) suspects_.push_back(link);
  }

  void compare(CheckResult& result) {
    if (downs_.size() < kFewestLikeLinks) return;
    result.judged();
    if (suspects_.empty()) return;
    const std::uint64_t usual_downs = median_total(downs_);
    const std::uint64_t usual_errors = median_total(errors_);
    for (const auto& [cable, downs, errors] : suspects_) {
      result.examined(cable.key());
      std::vector<std::string> parts;
      if (downs >= std::max(kFewestOldDowns, 5 * usual_downs))
        parts.push_back(fmt::format("gone down {} times (its like: {})", downs, usual_downs));
      if (errors >= std::max(kFewestOldErrors, 100 * usual_errors))
        parts.push_back(fmt::format("counted {} errors (its like: {})", errors, usual_errors));
      if (!parts.empty()) result.fault(cable.place(), "before it was first read, it had " + join(parts, " and "));
    }
  }

 private:
  struct Suspect {
    Cable cable{};
    std::uint64_t downs = 0;
    std::uint64_t errors = 0;
  };

  std::vector<std::uint64_t> downs_;
  std::vector<std::uint64_t> errors_;
  std::vector<Suspect> suspects_;
};

}  // namespace

// It takes the calm links too, to tell what is usual.
void link_history(const Scene& scene, CheckResult& result) {
  std::array<OldTotals, 2> kinds;  // Between switches, and to hosts.
  const auto add = [&](const Cable& cable) {
    if (cable.sides[0].record == nullptr && cable.sides[1].record == nullptr) return;
    if (scene.world.watch.shard.owns(cable.sides[0].device->guid))
      kinds[cable.ends_at_adapter() ? 1 : 0].add(cable, result);
  };
  for (const Link& link : scene.all_links()) add(scene.cable_of(link));
  std::ranges::for_each(scene.lost_cables, add);
  for (OldTotals& kind : kinds) kind.compare(result);
}

}  // namespace ibx::analysis::checks
