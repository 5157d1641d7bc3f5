#include "infiniband_exporter/analysis/diagnose.h"

#include <algorithm>

#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/analysis/doubts.h"

namespace ibx::analysis {
namespace {

Gate off(std::string_view reason) { return {Gate::State::off, std::string(reason)}; }

// For the places of a check that are on the fabric.
Gate fabric_gate_of(const Check& check, const Scene& scene) {
  const state::World& world = scene.world;
  const bool is_first_shards = check.need == Need::managers || check.need == Need::whole_topology;
  if (scene.fabric.state == Gate::State::off) return scene.fabric;
  if (is_first_shards && !world.watch.shard.reports_whole_fabric()) return off("the first shard checks this");
  if (check.need == Need::managers && !world.plan.subnet_managers)
    return off("the sm collector is off, as it always is with the tools backend");
  if (check.need == Need::expected_topology && !world.expected) return off("there is no --fabric.expected-topology");
  const SurveyPlan& surveys = world.watch.surveys;
  if (check.need == Need::phy && !surveys.interval(Survey::phy)) return off("there is no --collector.phy");
  if (check.need == Need::cable && !surveys.interval(Survey::cable)) return off("there is no --collector.cable");
  if (check.need == Need::hardware && !surveys.interval(Survey::hardware) && !world.watch.runs_ibswinfo)
    return off("there is no --collector.hardware or --collector.ibswinfo");
  if (!scene.fabric.is_open()) return scene.fabric;
  if (check.need == Need::managers && !world.managers.complete)
    return {Gate::State::blocked, "the subnet managers were not reached"};
  if (check.need == Need::past && !world.has_past) return off(kNeedsTwoReadings);
  return {};
}

Gate host_gate_of(const Check& check, const Scene& scene) {
  const bool is_idle = check.need == Need::expectation && !scene.options.has_expectation();
  return is_idle ? off("there is no --findings.expect-ports or --findings.expect-rate") : scene.host;
}

// Nothing new has come from the device that a finding is about.
bool is_out_of_sight(const Finding& finding, const Scene& scene) {
  const Place& place = finding.place;
  if (place.is_local()) {
    const state::AdapterRecord* adapter = scene.world.host->find_adapter(place.device);
    return scene.world.host->is_unread(place.device) || (adapter != nullptr && adapter->is_missing);
  }
  // A switch that has gone is the one finding for its links, and it runs no subnet manager any more.
  const bool is_replaced =
      (finding.check == "link_down" && scene.lost_switches.contains(place.guid)) || finding.check == "sm_no_standby";
  return !is_replaced && scene.world.departures->find_device(place.guid) != nullptr;
}

class Diagnosis {
 public:
  Diagnosis(const Scene& scene, const std::vector<Finding>& standing) : scene_(scene) {
    for (const Finding& finding : standing) standing_[finding.check].emplace(finding.place.key(), &finding);
  }

  void run(const Check& check) {
    const bool is_ignored = scene_.options.ignored.contains(check.name);
    const Gate fabric = is_ignored ? off("named by --findings.ignore") : fabric_gate_of(check, scene_);
    const Gate host = is_ignored ? fabric : host_gate_of(check, scene_);
    const Gate& main = check.need == Need::host || check.need == Need::expectation ? host : fabric;
    Verdicts verdicts;
    if (main.is_open() || (check.need == Need::links && host.is_open())) check.run(scene_, verdicts);

    auto& earlier = standing_[check.name];
    const std::size_t count = report.findings.size();
    std::set<Place::Key> found;
    for (Verdicts::Fault& fault : verdicts.faults) {
      if (!found.insert(fault.place.key()).second) continue;
      const auto known = earlier.extract(fault.place.key());
      const WallTime now = scene_.world.wall_time;
      std::string serial_number = scene_.world.serial_number_at(fault.place);
      report.findings.push_back({std::string(check.name), fault.severity.value_or(check.highest),
                                 std::move(fault.place), std::move(fault.evidence), known ? known.mapped()->since : now,
                                 now, std::move(serial_number)});
    }
    for (const auto& [key, finding] : earlier)
      carry_over(*finding, finding->place.is_local() ? host : fabric, verdicts);

    if (verdicts.ran || report.findings.size() > count) {
      report.ran.insert(check.name);
    } else {
      report.skipped[check.name] = why_skipped(check, main, verdicts);
    }
  }

  Report report;

 private:
  void carry_over(const Finding& finding, const Gate& gate, const Verdicts& verdicts) {
    if (gate.state == Gate::State::off) {
      if (scene_.world.wall_time - finding.confirmed < scene_.world.watch.forget_after)
        report.dormant.push_back(finding);
    } else if (!gate.is_open() || verdicts.unread_places.contains(finding.place.key()) ||
               is_out_of_sight(finding, scene_)) {
      report.findings.push_back(finding);
    }
  }

  std::string why_skipped(const Check& check, const Gate& gate, const Verdicts& verdicts) const {
    if (!verdicts.idle_reason.empty()) return std::string(verdicts.idle_reason);
    const bool ran_on_host = check.need == Need::links && gate.state == Gate::State::off && !scene_.local_ports.empty();
    if (!gate.is_open() && !ran_on_host) return gate.reason;
    return std::string(check.need == Need::host && scene_.local_ports.empty() ? "this host has no RDMA device"
                                                                              : check.idle_reason);
  }

  const Scene& scene_;
  std::map<std::string_view, std::map<Place::Key, const Finding*>> standing_;
};

// Where one finding explains another, only the cause stays.
void drop_consequences(const Scene& scene, std::vector<Finding>& findings) {
  std::set<Place::Key> explained_links;
  std::set<std::pair<std::string, Guid>> at_far_end;
  std::set<Place::Key> noisy_links;
  bool no_subnet_manager = false;
  for (const Finding& finding : findings) {
    if (finding.check == "link_flapping" || finding.check == "link_missing" || finding.check == "link_miswired") {
      explained_links.insert(finding.place.key());
    }
    if (finding.check == "link_ber") noisy_links.insert(finding.place.key());
    if (finding.place.peer_guid != 0) at_far_end.emplace(finding.check, finding.place.peer_guid);
    no_subnet_manager = no_subnet_manager || finding.check == "sm_missing";
  }
  std::erase_if(findings, [&](const Finding& finding) {
    const Place& place = finding.place;
    if (finding.check == "link_down") return explained_links.contains(place.key());
    if (finding.check == "link_errors" && noisy_links.contains(place.key())) return true;
    if (finding.check == "port_initializing" && no_subnet_manager && scene.fabric.is_open()) {
      const LocalPort& ours = scene.topology().local_port;
      return (place.device == ours.device && place.port == ours.number) ||
             scene.topology().find(place.guid).has_value();
    }
    return place.is_local() && at_far_end.contains({finding.check, place.guid});  // A link is one finding.
  });
}

}  // namespace

Report diagnose(const state::World& world, const Options& options, const std::vector<Finding>& standing) {
  const Scene scene(world, options);
  Diagnosis diagnosis(scene, standing);
  for (const Check& check : all_checks()) diagnosis.run(check);
  Report report = std::move(diagnosis.report);
  drop_consequences(scene, report.findings);
  std::ranges::sort(report.findings, [](const Finding& a, const Finding& b) {
    if (a.severity != b.severity) return a.severity > b.severity;
    if (a.check != b.check) return find_check(a.check) < find_check(b.check);
    return std::tie(a.place.name, a.place.device, a.place) < std::tie(b.place.name, b.place.device, b.place);
  });
  report.doubts = find_doubts(scene);
  if (report.doubts.empty() && report.ran.empty()) {
    report.doubts.push_back(world.discovery.error ? world.discovery.error->message : "there is nothing to check");
  }
  return report;
}

}  // namespace ibx::analysis
