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

// A network can be lossy by design, or do without ECN. It is a fault only where this host shows that it is meant to be
// on.
template <class Enabled>
Severity severity_where_off(const CheckContext& context, Enabled enabled) {
  const auto has_it_on = [&](const LocalEnd& end) {
    return end.port.roce && end.carries_rdma_on_ethernet() &&
           std::ranges::any_of(end.port.roce->links, [&](const RoceLink& link) { return enabled(link) != 0; });
  };
  return std::ranges::any_of(context.local_ports, has_it_on) ? Severity::warning : Severity::info;
}

// In an active-backup bond over two cards, only the active one has the bond's address. The other's default GIDs name
// its own interface, or the bond.
bool stands_by(const CheckContext& context, const host::Port& port) {
  const auto has_its_address = [&](const LocalEnd& other) {
    return other.port.bond && other.port.bond->name == port.bond->name && other.port.has_routable_gid();
  };
  return port.is_bonds_backup || (port.bond && port.bond->mode == "active-backup" && !port.has_routable_gid() &&
                                  std::ranges::any_of(context.local_ports, has_its_address));
}

// Where applications look for the port's IPv4 address. A pod's differs by design.
std::optional<unsigned> gid_index_of(const LocalEnd& end) {
  if (!end.record.is_needed || !end.carries_rdma_on_ethernet()) return std::nullopt;
  const auto gid = std::ranges::find_if(end.port.gids, [](const host::Gid& any) {
    return any.type == host::GidType::roce_v2 && any.address.starts_with("0000:0000:0000:0000:0000:ffff:");
  });
  return gid != end.port.gids.end() ? std::optional(gid->index) : std::nullopt;
}

}  // namespace

void roce_pfc_off(const CheckContext& context, CheckResult& result) {
  for_each_roce_link(context, result, [&](const LocalEnd& end, const RoceLink& link) {
    if (!link.dcb || !link.dcb->pfc) return;
    result.examined(end.place(link.netdev).key());
    const std::string fault = fault_in(end, link, kAllPriorities, pfc_of);
    const bool has_global_pause = link.statistics.contains({host::Statistic::pause_microseconds, "rx"}) &&
                                  !host::driver_named(end.device.driver).counts_global_pause_if_off;
    if (*link.dcb->pfc == 0 && has_global_pause) {  // That is lossless too.
      result.fault(end.place(link.netdev), "PFC is off, and global pause stops all priorities instead", Severity::info);
    } else if (!fault.empty()) {
      result.fault(end.place(link.netdev), "PFC " + fault, severity_where_off(context, pfc_of)).command =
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
      result.fault(end.place(link.netdev), fmt::format("ECN {} {}", name, fault), severity_where_off(context, enabled))
          .command = fmt::format("echo 1 | tee /sys/class/net/{}/ecn/roce_[nr]p/enable/{}", shell_word(link.netdev),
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
    if (stands_by(context, end.port)) return;
    if (!end.port.has_routable_gid()) {
      result.fault(end.place(), "has no RoCE v2 GID but link-local ones");
    } else if (roce.default_mode == host::GidType::roce_v1) {
      result.fault(end.place(), "RDMA CM connections default to RoCE v1, which cannot be routed", Severity::info);
    }
  });
}

void roce_identity(const CheckContext& context, CheckResult& result) {
  std::multiset<unsigned> indexes;
  for (const LocalEnd& end : context.local_ports) {
    if (const auto index = gid_index_of(end)) indexes.insert(*index);
  }
  const auto usual =
      std::ranges::find_if(indexes, [&](unsigned index) { return 2 * indexes.count(index) > indexes.size(); });
  for_each_roce_port(context, result, [&](const LocalEnd& end, const host::Roce& /*roce*/) {
    if (!end.port.gids.empty()) result.examined(end.place().key());
    const auto index = gid_index_of(end);
    if (end.device.node_guid == "0000:0000:0000:0000") {
      result.fault(end.place(), "has the node GUID 0, so RDMA CM can take it for another device");
    } else if (index && usual != indexes.end() && index != *usual) {
      result.fault(
          end.place(),
          fmt::format("has its RoCE v2 address at GID index {}, and most ports of this host at {}", *index, *usual));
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
