#include "infiniband_exporter/analysis/diagnose.h"

#include "infiniband_exporter/analysis/digest.h"
#include "infiniband_exporter/analysis/endings.h"

namespace ibx::analysis {
namespace {

// Why a check cannot run on one side of the world. None if it can.
using Barrier = std::optional<Skip>;

Skip lacks(std::string_view flag, std::string_view alternative = "") {
  return {Skip::Code::switched_off,
          fmt::format("there is no {}{}{}", flag, alternative.empty() ? "" : " or ", alternative), flag};
}

Barrier barrier_of(const Gate& gate, Skip::Code if_off) {
  if (gate.is_open()) return std::nullopt;
  return Skip{gate.state == Gate::State::off ? if_off : Skip::Code::unread, gate.reason};
}

bool is_of_host_alone(Need need) { return need == Need::host || need == Need::neighbors || need == Need::expectation; }
bool is_of_both_sides(Need need) {
  return need == Need::links || need == Need::phy || need == Need::cable || need == Need::expected_topology;
}

// The flags that a check needs on either side.
Barrier lacking_flag(Need need, const state::World& world) {
  if (need == Need::expected_topology && !world.cabling_plan) return lacks("--fabric.expected-topology");
  if (need == Need::phy && !world.watch.surveys.interval(Survey::phy)) return lacks("--collector.phy");
  if (need == Need::cable && !world.watch.surveys.interval(Survey::cable)) return lacks("--collector.cable");
  return std::nullopt;
}

Barrier barrier_on_fabric(const Check& check, const Scene& scene) {
  using enum Skip::Code;
  const state::World& world = scene.world;
  if (scene.fabric.state == Gate::State::off)
    return barrier_of(scene.fabric, world.watch.parts.fabric ? no_fabric : switched_off);
  const bool is_first_shards = check.need == Need::managers || check.need == Need::whole_topology ||
                               check.need == Need::partitions || check.need == Need::routes;
  if (is_first_shards && !world.watch.shard.reports_whole_fabric())
    return Skip{switched_off, "the first shard checks this"};
  if (check.need == Need::managers && !world.agenda.subnet_managers)
    return Skip{switched_off, "the sm collector is off, as it always is with the tools backend"};
  if (Barrier flag = lacking_flag(check.need, world)) return flag;
  if (check.need == Need::partitions && !world.watch.reads_partitions) return lacks("--collector.partitions");
  if (check.need == Need::routes && !world.watch.reads_routes) return lacks("--collector.routing");
  if (check.need == Need::hardware && !world.watch.surveys.interval(Survey::hardware) && !world.watch.runs_ibswinfo)
    return lacks("--collector.hardware", "--collector.ibswinfo");
  if (!scene.fabric.is_open()) return barrier_of(scene.fabric, unread);
  if (check.need == Need::managers && !world.managers.complete)
    return Skip{unread, "the subnet managers were not reached"};
  if (check.need == Need::routes && (!world.routes || !world.routes->is_settled))
    return Skip{unread, "the forwarding tables are not read yet, or are changing"};
  if (check.need == Need::past && !world.has_past) return kNeedsTwoReadings;
  return std::nullopt;
}

Barrier barrier_on_host(const Check& check, const Scene& scene) {
  if (check.need == Need::expectation && !scene.options.has_expectation())
    return lacks("--findings.expect-ports", "--findings.expect-rate");
  if (Barrier flag = lacking_flag(check.need, scene.world)) return flag;
  if ((check.need == Need::neighbors || check.need == Need::expected_topology) && !scene.world.watch.reads_neighbors)
    return lacks("--collector.lldp");
  return barrier_of(scene.host, Skip::Code::switched_off);
}

class Diagnosis {
 public:
  Diagnosis(const Scene& scene, const std::vector<Finding>& standing) : scene_(scene) {
    for (const Finding& finding : standing) {
      if (find_check(finding.check) == nullptr) {
        report.dormant.push_back(finding);
      } else if (was_replaced(finding, scene)) {
        report.ended.push_back({finding, EndReason::replaced});
      } else {
        standing_[finding.check].emplace(finding.place.key(), &finding);
      }
    }
  }

  void run(const Check& check) {
    const bool is_ignored = scene_.options.ignored.contains(check.name);
    const Barrier fabric =
        is_ignored ? Skip{Skip::Code::switched_off, "named by --findings.ignore"} : barrier_on_fabric(check, scene_);
    const Barrier host = is_ignored ? fabric : barrier_on_host(check, scene_);
    const bool has_only_host = scene_.fabric.state == Gate::State::off && !scene_.local_ports.empty();
    const Barrier& main =
        is_of_host_alone(check.need) || (is_of_both_sides(check.need) && has_only_host) ? host : fabric;

    CheckResult result(standing_[check.name]);
    if (!main || (is_of_both_sides(check.need) && !host)) check.rule(scene_, result);

    const std::size_t count = report.findings.size();
    const std::set<Place::Key> found = add_faults(check, result);
    for (const auto& [key, finding] : result.standing) {
      if (!found.contains(key)) keep_or_end(*finding, finding->place.is_local() ? host : fabric, result);
    }
    if (result.ran || report.findings.size() > count) {
      report.ran.insert(check.name);
      for (std::string& reason : result.left_out) report.left_out.emplace_back(check.name, std::move(reason));
    } else {
      Skip& skip = report.skipped[check.name] = why_skipped(check, main, result);
      // No flag and no patience can add anything to a dump. A fabric that is too small to compare is so in a dump too.
      if (scene_.world.watch.dump && !is_ignored && check.need != Need::expected_topology &&
          check.need != Need::whole_topology)
        skip = {.reason =
                    is_of_host_alone(check.need) ? "a dump says nothing of this host" : "the dump does not tell that"};
    }
  }

  // Call after the digest, with what that has left out.
  void end_superseded(const std::vector<EndedFinding>& left_out) {
    for (const EndedFinding& entry : left_out) {
      const CheckResult::Standing& earlier = standing_[check_of(entry.finding).name];
      if (earlier.contains(entry.finding.place.key())) report.ended.push_back(entry);
    }
  }

  Report report;

 private:
  // Of two faults at one place, the worse is kept.
  std::set<Place::Key> add_faults(const Check& check, CheckResult& result) {
    std::map<Place::Key, CheckResult::Fault*> worst;
    for (CheckResult::Fault& fault : result.faults) {
      CheckResult::Fault*& kept = worst[fault.place.key()];
      if (kept == nullptr || fault.severity.value_or(check.highest) > kept->severity.value_or(check.highest))
        kept = &fault;
    }
    std::set<Place::Key> places;
    for (const auto& [key, fault] : worst) {
      const Finding* earlier = result.standing_at(key);
      report.findings.push_back({.check = std::string(check.name),
                                 .severity = fault->severity.value_or(check.highest),
                                 .place = scene_.world.with_neighbor(fault->place),
                                 .evidence = std::move(fault->evidence),
                                 .since = earlier != nullptr ? earlier->since : scene_.world.wall_time,
                                 .serial_number = scene_.world.serial_number_at(fault->place),
                                 .witness = fault->witness,
                                 .also_at = std::move(fault->also_at),
                                 .cut_off = std::move(fault->cut_off),
                                 .command = std::move(fault->command)});
      places.insert(key);
    }
    return places;
  }

  void keep_or_end(const Finding& finding, const Barrier& barrier, const CheckResult& result) {
    std::optional<EndReason> reason;
    if (barrier) {
      if (barrier->code == Skip::Code::switched_off) reason = EndReason::disabled;
    } else if (scene_.world.has_just_forgotten(finding)) {
      reason = EndReason::retired;
    } else if (const auto given = result.ends.find(finding.place.key()); given != result.ends.end()) {
      reason = given->second;
    } else {
      reason = end_by_place(finding, scene_);
    }
    // Only a daemon's flags speak for the site. It waits for a reading, which confirms whose memory this is.
    const bool may_disable =
        scene_.world.watch.is_daemon && (finding.place.is_local() ? scene_.host : scene_.fabric).is_open();
    if (reason == EndReason::disabled && !may_disable) {
      report.dormant.push_back(finding);
    } else if (reason) {
      report.ended.push_back({finding, *reason});
    } else {
      report.findings.push_back(finding);
    }
  }

  Skip why_skipped(const Check& check, const Barrier& barrier, const CheckResult& result) const {
    if (result.skip) return *result.skip;
    if (barrier) return *barrier;
    return {.reason =
                std::string(check.need == Need::host && scene_.local_ports.empty() ? "this host has no RDMA device"
                                                                                   : check.idle_reason)};
  }

  const Scene& scene_;
  std::map<std::string_view, CheckResult::Standing> standing_;
};

}  // namespace

std::vector<Finding> Report::standing() const {
  std::vector<Finding> all = findings;
  for (const auto& [finding, rule] : silenced) all.push_back(finding);
  return all;
}

Report diagnose(const state::World& world, const Options& options, const std::vector<Finding>& standing,
                std::shared_ptr<const Audit> earlier_audit, const state::History& history) {
  const Scene scene(world, history, options, standing, std::move(earlier_audit));
  Diagnosis diagnosis(scene, standing);
  for (const Check& check : all_checks()) diagnosis.run(check);
  diagnosis.end_superseded(digest(scene, diagnosis.report));
  Report report = std::move(diagnosis.report);
  report.audit = scene.audit;
  report.gaps = find_gaps(scene);
  if (report.gaps.general.empty() && report.gaps.devices.empty() && report.ran.empty()) {
    report.gaps.general.push_back(
        {DoubtCode::nothing_checked,
         {},
         world.discovery.error ? world.discovery.error->message : "there is nothing to check"});
  }
  return report;
}

}  // namespace ibx::analysis
