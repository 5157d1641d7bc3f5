#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

// Adapters in one subnet that answer ARP for each other, or not at all.
namespace ibx::analysis::checks {
namespace {

struct SubnetMember {
  const LocalEnd* end;
  const host::InterfaceAddress* address;
};

using SubnetMembers = std::vector<SubnetMember>;

// An interface is listed once, with its first address in the subnet.
std::vector<SubnetMembers> group_by_subnet(const CheckContext& context) {
  std::vector<SubnetMembers> subnets;
  for (const LocalEnd& end : context.local_ports) {
    if (end.port.state != host::Port::kActive || (!end.record.is_needed && !end.carries_rdma_on_ethernet())) continue;
    for (const host::InterfaceAddress& address : end.port.addresses) {
      const auto subnet = std::ranges::find_if(subnets, [&](const SubnetMembers& members) {
        const host::InterfaceAddress& first = *members.front().address;
        return first.vrf == address.vrf && members.front().end->port.is_ethernet() == end.port.is_ethernet() &&
               ((first.address ^ address.address) & first.mask() & address.mask()) == 0;
      });
      SubnetMembers& members = subnet != subnets.end() ? *subnet : subnets.emplace_back();
      const auto is_listed = [&](const SubnetMember& member) {
        return member.end == &end || member.address->netdev == address.netdev;
      };
      if (std::ranges::none_of(members, is_listed)) members.push_back({&end, &address});
    }
  }
  return subnets;
}

struct ArpFault {
  std::string_view effect{};
  std::vector<std::string> settings{};  // As sysctl takes them.
  bool has_wrong_answers =
      false;  // Odd requests alone are what cloud vendors' own settings give, and RDMA works with them.
};

// With a source rule for each address, a packet leaves by its own address's interface. Both filters then let only that
// interface answer. Without the rules they let only the interface of the subnet's first route answer.
ArpFault find_arp_fault(const SubnetMembers& members) {
  const bool has_rules =
      std::ranges::all_of(members, [](const SubnetMember& member) { return member.address->has_source_rule; });
  bool answers = false;
  bool is_mute = false;
  bool asks = false;
  ArpFault fault;
  for (const auto& [end, address] : members) {
    const host::InterfaceAddress::Arp& arp = *address->arp;
    const bool filters = arp.filter != 0 || arp.reverse_path_filter == 1;
    const bool ignores = arp.ignore == 1 || arp.ignore == 2;
    answers = answers || (!ignores && !(filters && has_rules));
    is_mute = is_mute || (filters && !has_rules);
    asks = asks || (arp.announce < 2 && !has_rules);
    std::string netdev = address->netdev;
    std::ranges::replace(netdev, '.', '/');
    const auto set = [&](std::string_view where, std::string_view setting) {
      const std::string word = shell_word(fmt::format("net.ipv4.conf.{}.{}", where, setting));
      if (std::ranges::count(fault.settings, word) == 0) fault.settings.push_back(word);
    };
    // The larger of the interface's value and that of `all` counts, so lowering one takes both.
    if (arp.ignore > 2) set("all", "arp_ignore=0");
    if (!ignores) set(netdev, "arp_ignore=1");
    if (arp.announce < 2) set(netdev, "arp_announce=2");
    if (!has_rules && arp.reverse_path_filter == 1) set(netdev, "rp_filter=2");
    if (!has_rules && arp.filter != 0) {
      set("all", "arp_filter=0");
      set(netdev, "arp_filter=0");
    }
  }
  fault.has_wrong_answers = answers || is_mute;
  if (answers) {
    fault.effect = "answer ARP for each other's addresses";
  } else if (is_mute) {
    fault.effect = "only one of them answers ARP";
  } else if (asks) {
    fault.effect = "send ARP requests with each other's addresses";
  }
  return fault;
}

void judge_subnet(const SubnetMembers& members, CheckResult& result) {
  const ArpFault fault = find_arp_fault(members);
  if (fault.effect.empty()) return;
  std::vector<std::string> names;
  for (const SubnetMember& member : members) names.push_back(member.address->netdev);
  const auto& [end, first] = members.front();
  const std::uint32_t subnet = first->address & first->mask();
  // InfiniBand's verbs go by LID, so there it hurts only IP and RDMA CM.
  result
      .fault(
          end->place(),
          fmt::format("{} share the subnet {}.{}.{}.{}/{}, and {}", join_some(names, 4), subnet >> 24U,
                      subnet >> 16U & 0xffU, subnet >> 8U & 0xffU, subnet & 0xffU, first->prefix_length, fault.effect),
          end->port.is_ethernet() && fault.has_wrong_answers ? Severity::warning : Severity::info)
      .command = "sysctl -w " + join(fault.settings, " ");
}

}  // namespace

void arp_ambiguous(const CheckContext& context, CheckResult& result) {
  std::set<const LocalEnd*> unread;
  for (const SubnetMembers& members : group_by_subnet(context)) {
    if (members.size() > 1 &&
        std::ranges::any_of(members, [](const SubnetMember& member) { return !member.address->arp; })) {
      result.skip = {.reason = "the settings of ARP in /proc/sys are hidden from this process"};
      for (const SubnetMember& member : members) unread.insert(member.end);
      continue;
    }
    result.judged();
    if (members.size() > 1) judge_subnet(members, result);
  }
  if (!unread.empty()) result.left_out.push_back(result.skip->reason);
  for (const LocalEnd& end : context.local_ports) {
    if (end.port.state && !unread.contains(&end) && !context.world.host->is_unread(end.device.name))
      result.end(end.place().key(),
                 end.port.state == host::Port::kActive ? EndReason::repaired : EndReason::superseded);
  }
}

}  // namespace ibx::analysis::checks
