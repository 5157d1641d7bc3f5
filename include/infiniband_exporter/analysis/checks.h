#pragma once

#include <set>
#include <span>

#include "infiniband_exporter/analysis/scene.h"
#include "infiniband_exporter/model/finding.h"

namespace ibx::analysis {

inline constexpr std::string_view kNeedsTwoReadings = "it takes two readings";

// Where one check puts what it finds.
struct Verdicts {
  struct Fault {
    Place place;
    std::string evidence;
    std::optional<Severity> severity;  // None: the check's highest.
  };

  // It had something to judge, so that no finding means something.
  void judged() { ran = true; }

  void fault(Place place, std::string evidence, std::optional<Severity> severity = {}) {
    judged();
    faults.push_back({std::move(place), std::move(evidence), severity});
  }

  // It lacks what it needs at this place. An earlier finding there stands; anywhere else, one that is not found again
  // is cleared.
  void unread(Place::Key place) { unread_places.insert(std::move(place)); }

  bool ran = false;
  std::string_view idle_reason{};  // In place of the table's.
  std::vector<Fault> faults{};
  std::set<Place::Key> unread_places{};
};

// What a check must have before it is run.
enum class Need : std::uint8_t {
  managers,        // The subnet managers' answers. The first shard only.
  whole_topology,  // The first shard only.
  topology,
  past,  // A topology, and an earlier one.
  expected_topology,
  phy,  // These three: a topology, and that survey.
  cable,
  hardware,
  links,  // Of the fabric or of this host.
  host,
  expectation,  // This host, and --findings.expect-ports or -rate.
};

struct Check {
  std::string_view name;
  Severity lowest;
  Severity highest;
  Need need;
  void (*run)(const Scene&, Verdicts&);
  std::string_view idle_reason;  // Why it is skipped, if it finds nothing to judge.
};

// In the order of a report.
std::span<const Check> all_checks();
const Check* find_check(std::string_view name);

// The rules, which src/analysis/checks/ holds by topic.
namespace checks {

using Rule = void(const Scene&, Verdicts&);

Rule sm_missing, sm_multiple_masters, sm_no_standby, duplicate_address;
Rule counters_unreachable, device_unresponsive, link_down;
Rule link_flapping, link_errors, link_congested, counter_saturated;
Rule link_degraded;
Rule link_ber, cable_alarm, switch_hardware;
Rule link_missing, link_miswired, link_unexpected;
Rule adapter_missing, adapter_unusable, ports_missing, port_initializing, port_down, bond_degraded;
Rule pcie_degraded;
Rule roce_pfc_off, roce_ecn_off, roce_no_v2_gid, roce_mtu;
Rule roce_retransmitting, roce_pause_storm;

}  // namespace checks
}  // namespace ibx::analysis
