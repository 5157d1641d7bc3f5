#pragma once

#include <map>
#include <set>
#include <span>

#include "infiniband_exporter/analysis/checks/context.h"
#include "infiniband_exporter/model/finding.h"

namespace ibx::analysis {

// Why a check did not run.
struct Skip {
  enum class Code : std::uint8_t {
    switched_off,
    no_fabric,  // This host has no access to one, and remembers none.
    unread,     // There is a doubt about it too.
    one_reading,
    nothing_to_judge,
  };

  Code code = Code::nothing_to_judge;
  std::string reason{};
  std::string_view flag{};  // The one that would switch it on, if there is one.
};

std::string_view to_string(Skip::Code code);
inline constexpr std::string_view kNoRoce = "no active RoCE port carries RDMA traffic";
inline const Skip kNeedsTwoReadings{Skip::Code::one_reading, "it takes two readings"};

// Where one check puts what it finds. A finding that stood before goes on standing, unless the check says here that its
// place is healthy or gives another reason for its end, or the place itself is gone.
class CheckResult {
 public:
  using Standing = std::map<Place::Key, const Finding*>;
  struct Fault {
    Place place;
    std::string evidence;
    std::optional<Severity> severity;  // None: the check's highest.
    Guid reporting_end = 0;
    std::vector<Guid> also_at{};
    std::vector<std::pair<Guid, std::string>> cut_off{};
    std::string command{};
  };

  explicit CheckResult(const Standing& earlier) : standing(earlier) {}

  // It had something to judge, so that no finding means something.
  void judged() { ran = true; }
  Fault& fault(Place place, std::string evidence, std::optional<Severity> severity = {}, Guid reporting_end = 0) {
    judged();
    return faults.emplace_back(Fault{std::move(place), std::move(evidence), severity, reporting_end});
  }
  // It had all the readings that it needs at this place. Unless it also reports a fault there, the place is healthy.
  void examined(const Place::Key& place) {
    judged();
    end(place, EndReason::repaired);
  }
  // For a check whose one reading covers the whole subnet.
  void examined_everywhere() {
    judged();
    for (const auto& [place, finding] : standing) end(place, EndReason::repaired);
  }
  // The first reason that is given for a place counts.
  void end(const Place::Key& place, EndReason reason) {
    if (standing.contains(place)) ends.try_emplace(place, reason);
  }
  const Finding* standing_at(const Place::Key& place) const {
    const auto found = standing.find(place);
    return found != standing.end() ? found->second : nullptr;
  }

  const Standing& standing;  // This check's findings until now.
  bool ran = false;
  bool has_left_links_out = false;      // What the last diagnosis made of them still holds.
  std::optional<Skip> skip{};           // In place of the table's reason, if it ends up judging nothing.
  std::vector<std::string> left_out{};  // What it ran without, and why.
  std::vector<Fault> faults{};
  std::map<Place::Key, EndReason> ends{};
};

// What a check must have before it is run.
enum class Need : std::uint8_t {
  managers,        // The subnet managers' answers. The first shard only.
  whole_topology,  // The first shard only.
  partitions,      // These two: the first shard, and that collector.
  routes,
  topology,
  past,               // A topology, and an earlier one.
  expected_topology,  // A plan, and a topology or this host's neighbours.
  phy,                // These two: that set of registers, of the fabric or of this host.
  cable,
  hardware,  // A topology, and that set of registers.
  links,     // Of the fabric or of this host.
  host,
  neighbors,    // This host, and --collector.lldp.
  expectation,  // This host, and --findings.expect-ports or -rate.
};

// Whom a finding can hurt.
enum class Harm : std::uint8_t {
  place,   // Those whose traffic may pass its place.
  rail,    // The same, and it leaves its place without a link. To the host there that is at least a warning.
  subnet,  // Everyone, wherever its place is.
};

// A step for a technician, in the work list.
enum class Action : std::uint8_t { none, plug, move, swap, unplug, reseat, replace };
std::string_view to_string(Action action);

// A check is known by its rule.
using Rule = void(const CheckContext&, CheckResult&);

struct Check {
  std::string_view name;
  Severity lowest;
  Severity highest;
  Need need;
  Rule* rule;
  std::string_view idle_reason{};  // Why it is skipped, if it finds nothing to judge.
  Harm harm = Harm::place;
  Action repair = Action::none;
  // Checks whose findings it accounts for: at its own place, at the links of its device, or in its subnet.
  std::array<Rule*, 3> supersedes{};
  bool outlasts_cable = false;  // It is about where the cable leads, so a new cable in the same ports repairs nothing.
};

// In the order of a report.
std::span<const Check> all_checks();
const Check* find_check(std::string_view name);
const Check& check_of(Rule* rule);
// Only for findings of a Report, which has none of a check that this release lacks.
inline const Check& check_of(const Finding& finding) { return *find_check(finding.check); }
inline bool is_of(const Finding& finding, Rule* rule) { return check_of(finding).rule == rule; }

// To the fabric a host's link that is down is only news. To that host it is a missing rail.
inline Severity severity_for(const Finding& finding, Exposure exposure) {
  const bool lacks_rail = exposure == Exposure::direct && check_of(finding).harm == Harm::rail;
  return lacks_rail ? std::max(finding.severity, Severity::warning) : finding.severity;
}

// The rules, which src/analysis/checks/ holds by topic.
namespace checks {
Rule sm_missing, sm_multiple_masters, sm_no_standby, duplicate_address;
Rule counters_unreachable, device_unresponsive, link_down;
Rule link_flapping, link_errors, link_congested, counter_saturated, link_history;
Rule link_degraded;
Rule link_ber, cable_alarm, cable_fading, switch_hardware;
Rule link_missing, link_miswired, link_unexpected;
Rule rail_mismatch, rail_missing, uplinks_missing;
Rule firmware_differs, partition_mismatch;
Rule route_broken, credit_loop, routes_uneven;
Rule adapter_missing, adapter_unusable, ports_missing, port_initializing, port_down;
Rule bond_degraded, ipoib_down;
Rule adapter_fault, pcie_degraded, pcie_errors, gpudirect_blocked, arp_ambiguous;
Rule roce_pfc_off, roce_ecn_off, roce_no_v2_gid, roce_identity, roce_mtu, roce_switch_mismatch;
Rule roce_retransmitting, roce_pause_storm;
// The parts of link_missing and link_miswired that judge this host's Ethernet cables.
Rule own_links_missing, own_links_miswired;
}  // namespace checks

}  // namespace ibx::analysis
