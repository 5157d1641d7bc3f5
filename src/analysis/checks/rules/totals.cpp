// What the counters had gathered before this exporter first read them.
#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis::checks {
namespace {

// On one real, healthy fabric the hosts' links had gone down 23 times in the median and 102 at most, and the links
// between switches 0 and 15 times.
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
  void add(const state::Link& link, const CheckResult& result) {
    Suspect totals{&link};
    for (const state::LinkEnd& end : link.ends) {
      std::uint64_t errors = 0;
      for (const state::PortRecord* record : end.counters) {
        if (record == nullptr) continue;
        totals.downs = std::max<std::uint64_t>(totals.downs, record->downs_before_us);
        errors = std::max<std::uint64_t>(errors, record->errors_before_us);
      }
      totals.errors += errors;
    }
    downs_.push_back(totals.downs);
    errors_.push_back(totals.errors);
    const bool has_finding = !result.standing.empty() && result.standing_at(link.key()) != nullptr;
    if (totals.downs >= kFewestOldDowns || totals.errors >= kFewestOldErrors || has_finding)
      suspects_.push_back(totals);
  }

  // None with too few links.
  std::optional<Pass::Totals> usual() {
    if (downs_.size() < kFewestLikeLinks) return std::nullopt;
    return Pass::Totals{median_total(downs_), median_total(errors_)};
  }

  void compare(Pass::Totals usual, CheckResult& result) const {
    result.judged();
    const auto [usual_downs, usual_errors] = usual;
    for (const auto& [link, downs, errors] : suspects_) {
      if (link->errors_if_stuck()) {
        result.end(link->key(), EndReason::superseded);  // counter_saturated has its total.
        continue;
      }
      result.examined(link->key());
      std::vector<std::string> parts;
      if (downs >= std::max(kFewestOldDowns, 5 * usual_downs))
        parts.push_back(fmt::format("gone down {} times (median of similar links: {})", downs, usual_downs));
      if (errors >= std::max(kFewestOldErrors, 100 * usual_errors))
        parts.push_back(fmt::format("counted {} errors (median of similar links: {})", errors, usual_errors));
      if (!parts.empty()) result.fault(link->place(), "before it was first read, it had " + join(parts, " and "));
    }
  }

 private:
  struct Suspect {
    const state::Link* link = nullptr;
    std::uint64_t downs = 0;
    std::uint64_t errors = 0;
  };

  std::vector<std::uint64_t> downs_;
  std::vector<std::uint64_t> errors_;
  std::vector<Suspect> suspects_;
};

bool is_read_for_the_first_time(const state::Link& link) {
  return std::ranges::any_of(link.ends, [](const state::LinkEnd& end) {
    return end.counters[0] != nullptr && end.counters[0]->trend.compared == 0;
  });
}

}  // namespace

// It takes the unchanged links too, to tell what is usual. That changes when links are read for the first time.
void link_history(const CheckContext& context, CheckResult& result) {
  const bool takes_all =
      context.pass->is_whole() || std::ranges::any_of(context.changed_links, is_read_for_the_first_time);
  std::array<OldTotals, 2> kinds;  // Between switches, and to hosts.
  for (const state::Link& link : takes_all ? context.all_links() : context.changed_links) {
    if (link.is_on_fabric() && link.has_counters() && context.world.watch.shard.owns(link.near().guid()))
      kinds[link.joins_switches() ? 0 : 1].add(link, result);
  }
  for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
    std::optional<Pass::Totals>& usual = context.pass->usual_totals.at(kind);
    if (takes_all) usual = kinds.at(kind).usual();
    if (usual) kinds.at(kind).compare(*usual, result);
  }
}

}  // namespace ibx::analysis::checks
