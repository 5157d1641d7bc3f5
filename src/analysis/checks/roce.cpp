#include <algorithm>
#include <bit>

#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/host_counters.h"

namespace ibx::analysis::checks {
namespace {

using host::RoceLink;

constexpr unsigned kRoceHeaderBytes = 96;
constexpr unsigned kAllPriorities = 0xff;

// The settings of a spare port are no fault.
template <class Judge>
void for_each_roce_port(const Scene& scene, Verdicts& verdicts, Judge judge) {
  for (const LocalEnd& end : scene.local_ports) {
    if (!end.port.roce || end.port.state != host::Port::kActive) continue;
    verdicts.idle_reason = "the driver has not told enough";
    judge(end, *end.port.roce);
  }
}

// bond_degraded says so, and its settings do not matter.
bool is_down_member(const LocalEnd& end, const RoceLink& link) {
  return end.port.bond && std::ranges::any_of(end.port.bond->members, [&](const host::BondMember& member) {
           return member.netdev == link.netdev && member.link_up == false;
         });
}

template <class Judge>
void for_each_roce_link(const Scene& scene, Verdicts& verdicts, Judge judge) {
  for_each_roce_port(scene, verdicts, [&](const LocalEnd& end, const host::Roce& roce) {
    for (const RoceLink& link : roce.links) {
      if (!is_down_member(end, link)) judge(end, link);
    }
  });
}

// Why a per-priority setting is wrong on this link, given where it is on; empty if it is not.
template <class Enabled>
std::string fault_in(const LocalEnd& end, const RoceLink& link, unsigned known, Enabled enabled) {
  const host::Roce& roce = *end.port.roce;
  const unsigned here = enabled(link);
  if (roce.priority && (known & ~here & 1U << roce.priority->value) != 0) {
    return fmt::format("is off on priority {}, which RoCE uses", roce.priority->value);
  }
  if (known == kAllPriorities && here == 0) return "is off on every priority";
  for (const RoceLink& other : roce.links) {
    const unsigned only_there = is_down_member(end, other) ? 0 : enabled(other) & known & ~here;
    if (only_there != 0)
      return fmt::format("is off on priority {}, and on for {}", std::countr_zero(only_there), other.netdev);
  }
  return {};
}

unsigned priorities_where(const host::ByPriority& switches, bool value) {
  unsigned bits = 0;
  for (unsigned priority = 0; priority < host::kPriorities; ++priority)
    bits |= switches[priority] == value ? 1U << priority : 0;
  return bits;
}

}  // namespace

void roce_pfc_off(const Scene& scene, Verdicts& verdicts) {
  for_each_roce_link(scene, verdicts, [&](const LocalEnd& end, const RoceLink& link) {
    if (!link.dcb || !link.dcb->pfc) {
      verdicts.unread(end.place(link.netdev).key());
      return;
    }
    verdicts.judged();
    const std::string fault = fault_in(end, link, kAllPriorities,
                                       [](const RoceLink& any) { return any.dcb ? any.dcb->pfc.value_or(0) : 0U; });
    if (!fault.empty()) verdicts.fault(end.place(link.netdev), "PFC " + fault);
  });
}

void roce_ecn_off(const Scene& scene, Verdicts& verdicts) {
  std::set<const LocalEnd*> reported;
  for_each_roce_link(scene, verdicts, [&](const LocalEnd& end, const RoceLink& link) {
    for (const auto role : {&RoceLink::ecn_notification, &RoceLink::ecn_reaction}) {
      const unsigned known = priorities_where(link.*role, true) | priorities_where(link.*role, false);
      if (known != 0) verdicts.judged();
      const std::string fault =
          fault_in(end, link, known, [&](const RoceLink& any) { return priorities_where(any.*role, true); });
      if (fault.empty()) continue;
      verdicts.fault(end.place(link.netdev),
                     fmt::format("ECN {} {}", role == &RoceLink::ecn_reaction ? "reaction" : "notification", fault));
      reported.insert(&end);
    }
  });
  // The upstream mlx5 driver shows no ECN switch; this is the only sign of it there.
  for_each_roce_port(scene, verdicts, [&](const LocalEnd& end, const host::Roce& /*roce*/) {
    const state::NamedTrend& driver = end.record.driver;
    const auto ignored = driver.trend.steepest(driver.slot_of(host::kIgnoredNotifications), scene.world.watch.window);
    if (ignored) verdicts.judged();
    if (ignored && ignored->amount > 0 && !reported.contains(&end)) {
      verdicts.fault(end.place(), fmt::format("ignored {} congestion notifications in {}", ignored->amount,
                                              format_duration(ignored->over)));
    }
  });
}

void roce_no_v2_gid(const Scene& scene, Verdicts& verdicts) {
  const auto has_unknown_type = [](const host::Gid& gid) { return gid.type == host::GidType::unknown; };
  const auto is_routable_v2 = [](const host::Gid& gid) {
    return gid.type == host::GidType::roce_v2 && !gid.address.starts_with("fe80:");
  };
  for_each_roce_port(scene, verdicts, [&](const LocalEnd& end, const host::Roce& roce) {
    if (end.port.gids.empty() || std::ranges::any_of(end.port.gids, has_unknown_type)) {
      verdicts.unread(end.place().key());
      return;
    }
    verdicts.judged();
    if (std::ranges::none_of(end.port.gids, is_routable_v2)) {
      verdicts.fault(end.place(), "has no RoCE v2 GID but link-local ones");
    } else if (roce.default_mode == host::GidType::roce_v1) {
      verdicts.fault(end.place(), "RDMA CM connections default to RoCE v1, which cannot be routed");
    }
  });
}

void roce_mtu(const Scene& scene, Verdicts& verdicts) {
  for_each_roce_port(scene, verdicts, [&](const LocalEnd& end, const host::Roce& roce) {
    const host::Port& port = end.port;
    std::set<std::uint64_t> sizes;
    std::vector<std::string> members;
    for (const RoceLink& link : roce.links) {
      if (!link.mtu) continue;
      sizes.insert(*link.mtu);
      members.push_back(fmt::format("{} on {}", *link.mtu, link.netdev));
    }
    if (members.size() > 1 || port.mtu) verdicts.judged();
    if (sizes.size() > 1) {
      verdicts.fault(end.place(), "its members' MTUs differ: " + join(members, ", "));
    } else if (port.mtu && port.netdev_mtu && port.mtu->active < port.mtu->maximum &&
               *port.netdev_mtu < port.mtu->maximum + kRoceHeaderBytes) {
      verdicts.fault(end.place(),
                     fmt::format("an interface MTU of {} holds the RDMA MTU at {}, of {}", *port.netdev_mtu,
                                 port.mtu->active, port.mtu->maximum),
                     Severity::info);
    }
  });
}

void roce_retransmitting(const Scene& scene, Verdicts& verdicts) {
  const Duration window = scene.world.watch.window;
  for_each_roce_port(scene, verdicts, [&](const LocalEnd& end, const host::Roce& /*roce*/) {
    const state::NamedTrend& driver = end.record.driver;
    state::Trend::Slots slots = 0;
    for (const std::string_view name : host::kLossCounters) slots |= driver.slot_of(name);
    const auto loss = driver.trend.steepest(slots, window);
    if (slots != 0) verdicts.idle_reason = kNeedsTwoReadings;
    if (loss) verdicts.judged();
    if (!loss || loss->per_window(window) < static_cast<double>(scene.options.retransmissions)) return;
    std::vector<std::string> parts;
    for (const std::string_view name : host::kLossCounters) {
      if (const auto amount = driver.trend.amount_within(driver.slot_of(name), loss->over))
        parts.push_back(fmt::format("{} +{}", name, amount));
    }
    verdicts.fault(end.place(), fmt::format("{} in {}", join(parts, ", "), format_duration(loss->over)));
  });
}

void roce_pause_storm(const Scene& scene, Verdicts& verdicts) {
  for_each_roce_link(scene, verdicts, [&](const LocalEnd& end, const RoceLink& link) {
    const state::NamedTrend& ethernet = end.record.ethernet;
    for (const auto& [key, value] : link.statistics) {
      if (!host::is_judged(key.statistic)) continue;
      verdicts.idle_reason = kNeedsTwoReadings;
      const auto risen = ethernet.trend.average(ethernet.slot_of(state::name_of_statistic(link.netdev, key)),
                                                scene.world.watch.window);
      if (!risen) continue;
      verdicts.judged();
      const bool is_time = key.statistic == host::Statistic::pause_microseconds;
      const double percent = std::min(risen->per_second() / 1e4, 100.0);
      if (is_time && percent >= scene.options.paused_percent) {
        verdicts.fault(end.place(link.netdev),
                       fmt::format("{} on priority {} for {:.0f}% of {}",
                                   key.direction == "rx" ? "was paused" : "paused the switch", key.priority.value_or(0),
                                   percent, format_duration(risen->over)));
      } else if (!is_time && risen->amount > 0) {
        verdicts.fault(end.place(link.netdev), "the adapter stalled for so long that it stopped sending pauses");
      }
    }
  });
}

}  // namespace ibx::analysis::checks
