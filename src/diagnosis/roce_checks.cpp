#include <algorithm>
#include <bit>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/diagnosis/checks.h"

namespace ibx::diagnosis {
namespace {

using enum Check;
using host::Port;
using host::RoceLink;

// Signs of loss on mlx5, bnxt_re and rxe.
constexpr std::array kLossCounters{
    "packet_seq_err", "out_of_sequence",   "local_ack_timeout_err", "implied_nak_seq_err", "roce_adp_retrans",
    "to_retransmits", "seq_err_naks_rcvd", "duplicate_request",     "rcvd_seq_err",        "completer_retry_err"};
constexpr unsigned kRoceHeaderBytes = 96;

class RoceChecks {
 public:
  RoceChecks(const HostCase& host, const host::Device& device, const Port& port, const host::Roce& roce, Report& report)
      : host_(host), device_(device), port_(port), roce_(roce), report_(report) {}

  void check() {
    check_gids();
    check_mtu();
    check_loss();
    for (const RoceLink& link : roce_.links) {
      if (is_down(link)) continue;  // bond_degraded says so, and its settings do not matter.
      check_pfc(link);
      check_ecn(link);
      check_pauses(link);
    }
    check_ignored_notifications();
  }

 private:
  Place place() const { return place_of(device_, port_); }

  Place place(const RoceLink& link) const {
    Place at_link = place();
    at_link.netdev = link.netdev;
    return at_link;
  }

  bool is_down(const RoceLink& link) const {
    return port_.bond && std::ranges::any_of(port_.bond->members, [&](const host::BondMember& member) {
             return member.netdev == link.netdev && member.link_up == false;
           });
  }

  // Why a per-priority setting is wrong on this link, given where it is on; empty if it is not.
  template <class Enabled>
  std::string fault_in(const RoceLink& link, unsigned known, Enabled enabled) const {
    const unsigned here = enabled(link);
    if (roce_.priority && (known & ~here & 1U << roce_.priority->value) != 0) {
      return fmt::format("is off on priority {}, which RoCE uses", roce_.priority->value);
    }
    if (known == 0xff && here == 0) return "is off on every priority";
    for (const RoceLink& other : roce_.links) {
      const unsigned only_there = is_down(other) ? 0 : enabled(other) & known & ~here;
      if (only_there != 0)
        return fmt::format("is off on priority {}, and on for {}", std::countr_zero(only_there), other.netdev);
    }
    return {};
  }

  void check_pfc(const RoceLink& link) {
    if (!link.dcb || !link.dcb->pfc) return;
    report_.ran.insert(roce_pfc_off);
    const std::string fault =
        fault_in(link, 0xff, [](const RoceLink& any) { return any.dcb ? any.dcb->pfc.value_or(0) : 0U; });
    if (!fault.empty()) report_.add(roce_pfc_off, place(link), "PFC " + fault);
  }

  void check_ecn(const RoceLink& link) {
    const auto where = [](const host::ByPriority& switches, bool value) {
      unsigned bits = 0;
      for (unsigned priority = 0; priority < host::kPriorities; ++priority)
        bits |= switches[priority] == value ? 1U << priority : 0;
      return bits;
    };
    for (const auto role : {&RoceLink::ecn_notification, &RoceLink::ecn_reaction}) {
      const unsigned known = where(link.*role, true) | where(link.*role, false);
      if (known != 0) report_.ran.insert(roce_ecn_off);
      const std::string fault = fault_in(link, known, [&](const RoceLink& any) { return where(any.*role, true); });
      if (fault.empty()) continue;
      report_.add(roce_ecn_off, place(link),
                  fmt::format("ECN {} {}", role == &RoceLink::ecn_reaction ? "reaction" : "notification", fault));
      ecn_is_reported_ = true;
    }
  }

  // The upstream mlx5 driver shows no ECN switch; this is the only sign of it there.
  void check_ignored_notifications() {
    const auto ignored = host_.rise(device_, port_, &Port::hw_counters, "rp_cnp_ignored");
    if (!ignored) return;
    report_.ran.insert(roce_ecn_off);
    if (ignored->amount > 0 && !ecn_is_reported_) {
      report_.add(
          roce_ecn_off, place(),
          fmt::format("ignored {} congestion notifications in {}", ignored->amount, format_duration(ignored->over)));
    }
  }

  void check_gids() {
    const auto has_unknown_type = [](const host::Gid& gid) { return gid.type == host::GidType::unknown; };
    const auto is_routable_v2 = [](const host::Gid& gid) {
      return gid.type == host::GidType::roce_v2 && !gid.address.starts_with("fe80:");
    };
    if (port_.gids.empty() || std::ranges::any_of(port_.gids, has_unknown_type)) return;
    report_.ran.insert(roce_no_v2_gid);
    if (std::ranges::none_of(port_.gids, is_routable_v2)) {
      report_.add(roce_no_v2_gid, place(), "has no RoCE v2 GID but link-local ones");
    } else if (roce_.default_mode == host::GidType::roce_v1) {
      report_.add(roce_no_v2_gid, place(), "RDMA CM connections default to RoCE v1, which cannot be routed");
    }
  }

  void check_mtu() {
    std::set<std::uint64_t> sizes;
    std::vector<std::string> members;
    for (const RoceLink& link : roce_.links) {
      if (!link.mtu) continue;
      sizes.insert(*link.mtu);
      members.push_back(fmt::format("{} on {}", *link.mtu, link.netdev));
    }
    if (members.size() > 1 || port_.mtu) report_.ran.insert(roce_mtu);
    if (sizes.size() > 1) {
      report_.add(roce_mtu, Severity::warning, place(), "its members' MTUs differ: " + join(members, ", "));
    } else if (port_.mtu && port_.netdev_mtu && port_.mtu->active < port_.mtu->maximum &&
               *port_.netdev_mtu < port_.mtu->maximum + kRoceHeaderBytes) {
      report_.add(roce_mtu, Severity::info, place(),
                  fmt::format("an interface MTU of {} holds the RDMA MTU at {}, of {}", *port_.netdev_mtu,
                              port_.mtu->active, port_.mtu->maximum));
    }
  }

  void check_loss() {
    Tally loss;
    for (const char* name : kLossCounters) loss.add(name, host_.rise(device_, port_, &Port::hw_counters, name));
    if (loss.measured) report_.ran.insert(roce_retransmitting);
    if (loss.total.reaches(host_.options.retransmissions, host_.options.window))
      report_.add(roce_retransmitting, place(), loss.describe());
  }

  std::optional<Rise> rise(const RoceLink& link, const host::StatisticKey& key) const {
    return host_.rise(device_, port_, [&](const Port& then) -> std::optional<std::uint64_t> {
      if (!then.roce) return std::nullopt;
      const auto same = std::ranges::find(then.roce->links, link.netdev, &RoceLink::netdev);
      return same != then.roce->links.end() && same->statistics.contains(key) ? std::optional(same->statistics.at(key))
                                                                              : std::nullopt;
    });
  }

  void check_pauses(const RoceLink& link) {
    for (const auto& [key, value] : link.statistics) {
      const bool is_time = key.statistic == host::Statistic::pause_microseconds;
      const auto risen =
          is_time || key.statistic == host::Statistic::pause_storm_errors ? rise(link, key) : std::nullopt;
      if (!risen) continue;
      report_.ran.insert(roce_pause_storm);
      const double percent = std::min(risen->per_second() / 1e4, 100.0);
      if (is_time && percent >= host_.options.paused_percent) {
        report_.add(roce_pause_storm, place(link),
                    fmt::format("{} on priority {} for {:.0f}% of {}",
                                key.direction == "rx" ? "was paused" : "paused the switch", key.priority.value_or(0),
                                percent, format_duration(risen->over)));
      } else if (!is_time && risen->amount > 0) {
        report_.add(roce_pause_storm, place(link), "the adapter stalled for so long that it stopped sending pauses");
      }
    }
  }

  const HostCase& host_;
  const host::Device& device_;
  const Port& port_;
  const host::Roce& roce_;
  Report& report_;
  bool ecn_is_reported_ = false;
};

}  // namespace

void check_roce(const HostCase& host, Report& report) {
  bool any = false;
  for (const auto& device : host.reading.devices) {
    for (const Port& port : device->ports) {
      if (!port.roce || port.state != Port::kActive) continue;  // The settings of a spare port are no fault.
      any = true;
      RoceChecks(host, *device, port, *port.roce, report).check();
    }
  }
  if (any && host.history == nullptr) report.skip({roce_retransmitting, roce_pause_storm}, kNeedsTwoReadings);
  report.skip({roce_pfc_off, roce_ecn_off, roce_no_v2_gid, roce_mtu, roce_retransmitting, roce_pause_storm},
              any ? "the driver has not told enough" : "no active RoCE port was read");
}

}  // namespace ibx::diagnosis
