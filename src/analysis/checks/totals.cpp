// What the counters had gathered before this exporter first read them.
#include "infiniband_exporter/analysis/checks.h"

namespace ibx::analysis::checks {
namespace {

struct OldTotals {
  const Cable* cable = nullptr;
  std::uint64_t downs = 0;
  std::uint64_t errors = 0;
};

std::uint64_t median_total(std::vector<OldTotals>& links, std::uint64_t OldTotals::* total) {
  const auto middle = links.begin() + std::ssize(links) / 2;
  std::ranges::nth_element(links, middle, {}, total);
  return (*middle).*total;
}

// On one real, healthy fabric the hosts' links had fallen 23 times in the median and 102 at most, and the links between
// switches 0 and 15 times.
void compare_totals(std::vector<OldTotals>& links, CheckResult& result) {
  constexpr std::size_t kFewestLikeLinks = 6;
  constexpr std::uint64_t kFewestDowns = 30;
  constexpr std::uint64_t kFewestErrors = 1000;
  if (links.size() < kFewestLikeLinks) return;
  result.judged();
  const std::uint64_t usual_downs = median_total(links, &OldTotals::downs);
  const std::uint64_t usual_errors = median_total(links, &OldTotals::errors);
  for (const auto& [cable, downs, errors] : links) {
    if (!result.standing.empty()) result.examined(cable->key());
    std::vector<std::string> parts;
    if (downs >= std::max(kFewestDowns, 5 * usual_downs))
      parts.push_back(fmt::format("gone down {} times (its like: {})", downs, usual_downs));
    if (errors >= std::max(kFewestErrors, 100 * usual_errors))
      parts.push_back(fmt::format("counted {} errors (its like: {})", errors, usual_errors));
    if (!parts.empty()) result.fault(cable->place(), "before it was first read, it had " + join(parts, " and "));
  }
}

}  // namespace

void link_history(const Scene& scene, CheckResult& result) {
  std::array<std::vector<OldTotals>, 2> kinds;  // Between switches, and to hosts.
  for (const Cable& cable : scene.cables) {
    if (cable.local != nullptr || (cable.sides[0].record == nullptr && cable.sides[1].record == nullptr)) continue;
    if (!scene.world.watch.shard.owns(cable.sides[0].device->guid)) continue;
    OldTotals& totals = kinds[cable.ends_at_adapter() ? 1 : 0].emplace_back(OldTotals{&cable});
    for (const Cable::Side& side : cable.sides) {
      if (side.record == nullptr) continue;
      totals.downs = std::max<std::uint64_t>(totals.downs, side.record->downs_before_us);
      totals.errors += side.record->errors_before_us;
    }
  }
  for (std::vector<OldTotals>& links : kinds) compare_totals(links, result);
}

}  // namespace ibx::analysis::checks
