#include <algorithm>
#include <bit>

#include "infiniband_exporter/analysis/checks/roce_links.h"
#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/host_counters.h"

namespace ibx::analysis::checks {
namespace {

using host::RoceLink;

constexpr unsigned kRoceHeaderBytes = 96;
constexpr unsigned kAllPriorities = 0xff;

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
    const unsigned only_there = end.port.has_down_member(other.netdev) ? 0 : enabled(other) & known & ~here;
    if (only_there != 0)
      return fmt::format("is off on priority {}, and on for {}", std::countr_zero(only_there), other.netdev);
  }
  return {};
}

// RoCE's own priority if that is off, or else one that another member has on. 3 is the one that vendors suggest.
template <class Enabled>
unsigned priority_to_switch_on(const LocalEnd& end, const RoceLink& link, unsigned known, Enabled enabled) {
  constexpr unsigned kUsualPriority = 3;
  const host::Roce& roce = *end.port.roce;
  const unsigned off = known & ~enabled(link);
  if (roce.priority && (off & 1U << roce.priority->value) != 0) return roce.priority->value;
  for (const RoceLink& other : roce.links) {
    if ((enabled(other) & off) != 0) return std::countr_zero(enabled(other) & off);
  }
  return kUsualPriority;
}

unsigned pfc_of(const RoceLink& link) { return link.dcb ? link.dcb->pfc.value_or(0) : 0U; }

unsigned priorities_where(const host::ByPriority& switches, bool value) {
  unsigned bits = 0;
  for (unsigned priority = 0; priority < host::kPriorities; ++priority)
    bits |= switches[priority] == value ? 1U << priority : 0;
  return bits;
}

}  // namespace

void roce_pfc_off(const CheckContext& context, CheckResult& result) {
  for_each_roce_link(context, result, [&](const LocalEnd& end, const RoceLink& link) {
    if (!link.dcb || !link.dcb->pfc) return;
    result.examined(end.place(link.netdev).key());
    const std::string fault = fault_in(end, link, kAllPriorities, pfc_of);
    // mlx4 and mlx5 have this statistic only while global pause is on, which is lossless too.
    if (*link.dcb->pfc == 0 && link.statistics.contains({host::Statistic::pause_microseconds, "rx"})) {
      result.fault(end.place(link.netdev), "PFC is off, and global pause stops all priorities instead", Severity::info);
    } else if (!fault.empty()) {
      result.fault(end.place(link.netdev), "PFC " + fault).command =
          fmt::format("dcb pfc set dev {} prio-pfc {}:on", shell_word(link.netdev),
                      priority_to_switch_on(end, link, kAllPriorities, pfc_of));
    }
  });
}

void roce_ecn_off(const CheckContext& context, CheckResult& result) {
  std::set<const LocalEnd*> reported;
  for_each_roce_link(context, result, [&](const LocalEnd& end, const RoceLink& link) {
    for (const auto role : {&RoceLink::ecn_notification, &RoceLink::ecn_reaction}) {
      const unsigned known = priorities_where(link.*role, true) | priorities_where(link.*role, false);
      if (known != 0) result.examined(end.place(link.netdev).key());
      const auto enabled = [&](const RoceLink& any) { return priorities_where(any.*role, true); };
      const std::string fault = fault_in(end, link, known, enabled);
      if (fault.empty()) continue;
      const char* name = role == &RoceLink::ecn_reaction ? "reaction" : "notification";
      result.fault(end.place(link.netdev), fmt::format("ECN {} {}", name, fault)).command =
          fmt::format("echo 1 | tee /sys/class/net/{}/ecn/roce_[nr]p/enable/{}", shell_word(link.netdev),
                      priority_to_switch_on(end, link, known, enabled));
      reported.insert(&end);
    }
  });
  // The upstream mlx5 driver shows no ECN switch; this is the only sign of it there.
  for_each_roce_port(context, result, [&](const LocalEnd& end, const host::Roce& /*roce*/) {
    const auto ignored = end.record.driver.trend.steepest(end.record.slots_of(host::Meaning::ignored_notifications),
                                                          context.world.watch.window);
    if (ignored) result.examined(end.place().key());
    if (ignored && ignored->amount > 0 && !reported.contains(&end)) {
      result.fault(end.place(), fmt::format("ignored {} congestion notifications in {}", ignored->amount,
                                            format_duration(ignored->over)));
    }
  });
}

void roce_no_v2_gid(const CheckContext& context, CheckResult& result) {
  const auto has_unknown_type = [](const host::Gid& gid) { return gid.type == host::GidType::unknown; };
  for_each_roce_port(context, result, [&](const LocalEnd& end, const host::Roce& roce) {
    if (end.port.gids.empty() || std::ranges::any_of(end.port.gids, has_unknown_type)) return;
    result.examined(end.place().key());
    if (end.device.serves_virtual_functions && !end.record.has_carried_rdma) return;  // They have the addresses.
    if (!end.port.has_routable_gid()) {
      result.fault(end.place(), "has no RoCE v2 GID but link-local ones");
    } else if (roce.default_mode == host::GidType::roce_v1) {
      result.fault(end.place(), "RDMA CM connections default to RoCE v1, which cannot be routed");
    }
  });
}

void roce_mtu(const CheckContext& context, CheckResult& result) {
  for_each_roce_port(context, result, [&](const LocalEnd& end, const host::Roce& roce) {
    const host::Port& port = end.port;
    std::set<std::uint64_t> sizes;
    std::vector<std::string> members;
    for (const RoceLink& link : roce.links) {
      if (!link.mtu) continue;
      sizes.insert(*link.mtu);
      members.push_back(fmt::format("{} on {}", *link.mtu, link.netdev));
    }
    if (members.size() > 1 || port.mtu) result.examined(end.place().key());
    if (sizes.size() > 1) {
      result.fault(end.place(), "its members' MTUs differ: " + join(members, ", "));
    } else if (port.mtu && port.netdev_mtu && port.mtu->active < port.mtu->maximum &&
               *port.netdev_mtu < port.mtu->maximum + kRoceHeaderBytes) {
      result.fault(end.place(),
                   fmt::format("an interface MTU of {} holds the RDMA MTU at {}, of {}", *port.netdev_mtu,
                               port.mtu->active, port.mtu->maximum),
                   Severity::info);
    }
  });
}

}  // namespace ibx::analysis::checks
