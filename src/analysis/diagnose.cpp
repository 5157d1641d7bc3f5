#include "infiniband_exporter/analysis/diagnose.h"

#include <algorithm>

#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/analysis/digest.h"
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
  if (check.need == Need::expected_topology && !world.cabling_plan)
    return off("there is no --fabric.expected-topology");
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
    // Of two faults at one place, the worse is told.
    std::map<Place::Key, Verdicts::Fault*> worst;
    for (Verdicts::Fault& fault : verdicts.faults) {
      Verdicts::Fault*& kept = worst[fault.place.key()];
      if (kept == nullptr || fault.severity.value_or(check.highest) > kept->severity.value_or(check.highest))
        kept = &fault;
    }
    for (const auto& [key, kept] : worst) {
      Verdicts::Fault& fault = *kept;
      const auto known = earlier.extract(key);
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

}  // namespace

std::vector<Finding> Report::standing() const {
  std::vector<Finding> all = findings;
  for (const auto& [finding, rule] : silenced) all.push_back(finding);
  return all;
}

Report diagnose(const state::World& world, const Options& options, const std::vector<Finding>& standing) {
  const Scene scene(world, options);
  Diagnosis diagnosis(scene, standing);
  for (const Check& check : all_checks()) diagnosis.run(check);
  Report report = std::move(diagnosis.report);
  digest(scene, report);
  report.doubts = find_doubts(scene);
  if (report.doubts.empty() && report.ran.empty()) {
    report.doubts.push_back(world.discovery.error ? world.discovery.error->message : "there is nothing to check");
  }
  return report;
}

}  // namespace ibx::analysis
