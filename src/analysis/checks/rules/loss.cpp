#include "infiniband_exporter/analysis/checks/roce_links.h"
#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/host_counters.h"

// What RDMA's transport and Ethernet's flow control count. The cause is often at another host, and then no warning.
namespace ibx::analysis::checks {
namespace {

using host::Meaning;

// docs/findings.md has their sources. Over a shorter time than the last, a few events would pass for a high rate.
constexpr double kLossesPerSecond = 100;
constexpr double kTimeoutsPerSecond = 1;
constexpr Duration kShortestSpan = 10s;
constexpr unsigned kPausedPercent = 10;

bool is_sustained(const std::optional<state::Rise>& rise, double per_second) {
  return rise && static_cast<double>(rise->amount) >= per_second * to_seconds(std::max(rise->over, kShortestSpan));
}

std::string describe_loss(const state::NamedTrend& driver, state::Trend::Slots slots, Duration over) {
  std::vector<std::string> parts;
  for (const std::string& name : driver.names) {
    if (const auto amount = driver.trend.amount_within(driver.slot_of(name) & slots, over))
      parts.push_back(fmt::format("{} +{}", name, amount));
  }
  return fmt::format("{} in {}", join(parts, ", "), format_duration(over));
}

// The stretch with the highest rate, so that the quiet time before a burst does not dilute it.
std::optional<state::Rise> fastest(const state::Trend& trend, state::Trend::Slots slots) {
  return trend.steepest(slots, kShortestSpan);
}

void judge_loss(const CheckContext& context, const LocalEnd& end, CheckResult& result) {
  const state::NamedTrend& driver = end.record.driver;
  const state::Trend& trend = driver.trend;
  const Duration window = context.world.watch.window;
  const auto gaps = end.record.slots_of(Meaning::sequence_errors);
  const auto repeats = end.record.slots_of(Meaning::retransmissions);
  const auto timeouts = end.record.slots_of(Meaning::timeouts);
  const auto drops = end.record.slots_of(Meaning::drops);
  const auto all = gaps | repeats | timeouts | drops;
  if (all != 0) result.skip = kNeedsTwoReadings;
  const auto in_window = trend.steepest(all, window);
  if (!in_window) return;
  result.judged();
  if (trend.is_unbroken(all, window)) result.examined(end.place().key());
  if (const auto threshold = context.options.retransmissions) {
    if (in_window->per_window(window) >= static_cast<double>(*threshold))
      result.fault(end.place(), describe_loss(driver, all, in_window->over));
    return;
  }
  const auto abandoned = trend.steepest(end.record.slots_of(Meaning::abandoned), window);
  const bool peer_may_have_died = abandoned && abandoned->amount > 0;
  const auto loss = fastest(trend, peer_may_have_died ? gaps : gaps | repeats);
  if (is_sustained(loss, kLossesPerSecond)) {
    result.fault(end.place(), describe_loss(driver, all, loss->over));
  } else if (const auto waits = fastest(trend, timeouts); is_sustained(waits, kTimeoutsPerSecond)) {
    result.fault(end.place(), describe_loss(driver, all, waits->over) + ", as when a peer does not answer",
                 Severity::info);
  } else if (const auto repeated = fastest(trend, repeats); is_sustained(repeated, kLossesPerSecond)) {
    result.fault(end.place(), describe_loss(driver, all, repeated->over) + ", as when a peer has died", Severity::info);
  } else if (const auto dropped = fastest(trend, drops); is_sustained(dropped, kLossesPerSecond)) {
    result.fault(end.place(), describe_loss(driver, all, dropped->over), Severity::info);
  }
}

void judge_pauses(const CheckContext& context, const LocalEnd& end, const host::RoceLink& link, CheckResult& result) {
  const state::NamedTrend& ethernet = end.record.ethernet;
  std::optional<std::string> received;
  for (const auto& [key, value] : link.statistics) {
    if (!host::is_judged(key.statistic)) continue;
    result.skip = kNeedsTwoReadings;
    const auto risen = ethernet.trend.average(ethernet.slot_of(state::name_of_statistic(link.netdev, key)),
                                              context.world.watch.window);
    if (!risen) continue;
    result.examined(end.place(link.netdev).key());
    if (key.statistic == host::Statistic::pause_storm_errors) {
      if (risen->amount > 0)
        result.fault(end.place(link.netdev), "the adapter stalled for so long that it stopped sending pauses");
      continue;
    }
    const double percent = std::min(risen->per_second() / 1e4, 100.0);
    if (percent < context.options.paused_percent.value_or(kPausedPercent)) continue;
    const std::string extent = fmt::format("on {} for {:.0f}% of {}",
                                           key.priority ? fmt::format("priority {}", *key.priority) : "all priorities",
                                           percent, format_duration(risen->over));
    if (key.direction == "rx") {
      received = "was paused " + extent;
    } else {
      result.fault(end.place(link.netdev), "paused the switch " + extent);
    }
  }
  // Last, since the first fault at a place is the one that is kept.
  if (received)
    result.fault(end.place(link.netdev), *received,
                 context.options.paused_percent ? Severity::warning : Severity::info);
}

}  // namespace

void roce_retransmitting(const CheckContext& context, CheckResult& result) {
  for (const LocalEnd& end : context.local_ports) {
    // EFA's link layer has no name. InfiniBand is lossless, and has the checks of its links.
    const bool is_efa = end.record.is_needed && end.port.state == host::Port::kActive && !end.port.is_ethernet() &&
                        end.port.link_layer != "InfiniBand" && !end.port.link_layer.empty();
    if (is_efa || end.carries_rdma_on_ethernet()) judge_loss(context, end, result);
  }
}

void roce_pause_storm(const CheckContext& context, CheckResult& result) {
  for_each_roce_link(context, result, [&](const LocalEnd& end, const host::RoceLink& link) {
    judge_pauses(context, end, link, result);
  });
}

}  // namespace ibx::analysis::checks
