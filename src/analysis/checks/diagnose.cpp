#include "infiniband_exporter/analysis/checks/diagnose.h"

#include "infiniband_exporter/analysis/checks/consolidate.h"
#include "infiniband_exporter/analysis/checks/endings.h"
#include "infiniband_exporter/analysis/cluster/join.h"

namespace ibx::analysis {
namespace {

// Why a check cannot run on one side of the world. None if it can.
using SkipReason = std::optional<Skip>;

Skip lacks(std::string_view flag, std::string_view alternative = "") {
  return {Skip::Code::switched_off,
          fmt::format("there is no {}{}{}", flag, alternative.empty() ? "" : " or ", alternative), flag};
}

SkipReason skip_unless_ready(const Readiness& readiness, Skip::Code if_off) {
  if (readiness.is_ready()) return std::nullopt;
  return Skip{readiness.state == Readiness::State::off ? if_off : Skip::Code::unread, readiness.reason};
}

bool is_of_host_alone(Need need) { return need == Need::host || need == Need::neighbors || need == Need::expectation; }
bool is_of_both_sides(Need need) {
  return need == Need::links || need == Need::phy || need == Need::cable || need == Need::expected_topology;
}

std::optional<Subject> subject_needed(Need need) {
  switch (need) {
    case Need::partitions:
      return Subject::partitions;
    case Need::routes:
      return Subject::routes;
    case Need::phy:
      return Subject::bit_errors;
    case Need::cable:
      return Subject::optics;
    case Need::hardware:
      return Subject::switch_hardware;
    default:
      return std::nullopt;
  }
}

// The flags that a check needs, on the fabric or at this host's own ports.
SkipReason lacking_flag(Need need, const state::World& world, bool is_on_fabric) {
  if (need == Need::expected_topology && !world.cabling_plan) return lacks("--fabric.expected-topology");
  const auto subject = subject_needed(need);
  if (!subject) return std::nullopt;
  const Interest interest = world.watch.interests[*subject];
  if (interest == Interest::asked || (interest == Interest::by_default && is_on_fabric)) return std::nullopt;
  if (interest == Interest::unsupported) return Skip{Skip::Code::switched_off, "the tools backend cannot read that"};
  if (interest == Interest::refused)
    return Skip{Skip::Code::switched_off, fmt::format("--no-collector.{} is given", collector_of(*subject))};
  return lacks(info_of(*subject).flag, need == Need::hardware ? "--collector.ibswinfo" : "");
}

SkipReason skip_on_fabric(const Check& check, const CheckContext& context) {
  using enum Skip::Code;
  const state::World& world = context.world;
  if (context.fabric.state == Readiness::State::off)
    return skip_unless_ready(context.fabric, world.watch.parts.fabric ? no_fabric : switched_off);
  const bool is_first_shards = check.need == Need::managers || check.need == Need::whole_topology ||
                               check.need == Need::partitions || check.need == Need::routes;
  if (is_first_shards && !world.watch.shard.reports_whole_fabric())
    return Skip{switched_off, "the first shard checks this"};
  if (check.need == Need::managers && !world.agenda.subnet_managers)
    return Skip{switched_off, "the sm collector is off, as it always is with the tools backend"};
  if (SkipReason flag = lacking_flag(check.need, world, /*is_on_fabric=*/true)) return flag;
  if (!context.fabric.is_ready()) return skip_unless_ready(context.fabric, unread);
  if (check.need == Need::managers && !world.managers.complete)
    return Skip{unread, "the subnet managers were not reached"};
  if (check.need == Need::routes &&
      (world.reading<RouteReport>() == nullptr || !world.reading<RouteReport>()->is_settled))
    return Skip{unread, "the forwarding tables are not read yet, or are changing"};
  if (check.need == Need::past && !world.has_past) return kNeedsTwoReadings;
  return std::nullopt;
}

SkipReason skip_on_host(const Check& check, const CheckContext& context) {
  if (check.need == Need::expectation && !context.options.has_expectation())
    return lacks("--findings.expect-ports", "--findings.expect-rate");
  if (SkipReason flag = lacking_flag(check.need, context.world, /*is_on_fabric=*/false)) return flag;
  if ((check.need == Need::neighbors || check.need == Need::expected_topology) && !context.world.watch.reads_neighbors)
    return lacks("--collector.lldp");
  return skip_unless_ready(context.host, Skip::Code::switched_off);
}

class Diagnosis {
 public:
  Diagnosis(const CheckContext& context, const std::vector<Finding>& standing) : context_(context) {
    for (const Finding& finding : standing) {
      if (find_check(finding.check) == nullptr) {
        report.dormant.push_back(finding);
      } else if (finding.is_joined) {
        continue;  // See join_members().
      } else if (was_replaced(finding, context)) {
        report.ended.push_back({finding, EndReason::replaced});
      } else {
        standing_[finding.check].emplace(finding.place.key(), &finding);
      }
    }
  }

  void run(const Check& check, const Report& earlier) {
    const bool is_ignored = context_.options.ignored.contains(check.name);
    const SkipReason fabric =
        is_ignored ? Skip{Skip::Code::switched_off, "named by --findings.ignore"} : skip_on_fabric(check, context_);
    const SkipReason host = is_ignored ? fabric : skip_on_host(check, context_);
    const bool has_only_host = context_.fabric.state == Readiness::State::off && !context_.local_ports.empty();
    const SkipReason& main =
        is_of_host_alone(check.need) || (is_of_both_sides(check.need) && has_only_host) ? host : fabric;

    CheckResult result(standing_[check.name]);
    if (!main || (is_of_both_sides(check.need) && !host)) check.rule(context_, result);
    if (result.has_left_links_out && !result.ran) {
      if (earlier.ran.contains(check.name)) result.judged();
      if (!result.skip && earlier.skipped.contains(check.name)) result.skip = earlier.skipped.at(check.name);
    }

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
      // No flag and no waiting can add anything to a dump. A fabric that is too small to compare is so in a dump too.
      if (context_.world.watch.dump && !is_ignored && check.need != Need::expected_topology &&
          check.need != Need::whole_topology)
        skip = {.reason = is_of_host_alone(check.need) ? "a dump says nothing of this host"
                                                       : "the dump does not report that"};
    }
  }

  // Call after consolidate(), with what that has left out.
  void end_superseded(const std::vector<EndedFinding>& left_out) {
    for (const EndedFinding& entry : left_out) {
      const CheckResult::Standing& earlier = standing_[check_of(entry.finding).name];
      if (earlier.contains(entry.finding.place.key())) report.ended.push_back(entry);
    }
  }

  Report report;

 private:
  bool is_on_ethernet(const Place& place) const {
    return std::ranges::any_of(context_.local_ports, [&](const LocalEnd& end) {
      return end.device.name == place.device && end.port.number == place.port && end.port.link_layer != "InfiniBand";
    });
  }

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
                                 .place = context_.world.with_neighbor(fault->place),
                                 .evidence = std::move(fault->evidence),
                                 .since = earlier != nullptr ? earlier->since : context_.world.wall_time,
                                 .serial_number = context_.world.serial_number_at(fault->place),
                                 .reporting_end = fault->reporting_end,
                                 .also_at = std::move(fault->also_at),
                                 .cut_off = std::move(fault->cut_off),
                                 .command = std::move(fault->command),
                                 .is_on_ethernet = is_on_ethernet(fault->place)});
      places.insert(key);
    }
    return places;
  }

  void keep_or_end(const Finding& finding, const SkipReason& reason_to_skip, const CheckResult& result) {
    std::optional<EndReason> reason;
    if (reason_to_skip) {
      const bool is_shown_unread = context_.world.watch.shows_stored_findings && !reason_to_skip->flag.empty();
      if (reason_to_skip->code == Skip::Code::switched_off && !is_shown_unread) reason = EndReason::disabled;
    } else if (context_.world.has_just_forgotten(finding)) {
      reason = EndReason::retired;
    } else if (const auto given = result.ends.find(finding.place.key()); given != result.ends.end()) {
      reason = given->second;
    } else {
      reason = end_by_place(finding, context_);
    }
    // Only a daemon's flags speak for the site. It waits for a reading, which confirms whose memory this is.
    const bool may_disable =
        context_.world.watch.is_daemon && (finding.place.is_local() ? context_.host : context_.fabric).is_ready();
    if (reason == EndReason::disabled && !may_disable) {
      report.dormant.push_back(finding);
    } else if (reason) {
      report.ended.push_back({finding, *reason});
    } else {
      report.findings.emplace_back(finding).seen_by.clear();
    }
  }

  Skip why_skipped(const Check& check, const SkipReason& reason_to_skip, const CheckResult& result) const {
    if (result.skip) return *result.skip;
    if (reason_to_skip) return *reason_to_skip;
    if (check.idle_reason == kNoRoce) {
      for (const LocalEnd& end : context_.local_ports) {
        if (end.carries_rdma_on_ethernet())
          return {.reason = end.port.roce ? "the driver has not reported enough" : "--collector.roce is off"};
      }
    }
    return {.reason =
                std::string(check.need == Need::host && context_.local_ports.empty() ? "this host has no RDMA device"
                                                                                     : check.idle_reason)};
  }

  const CheckContext& context_;
  std::map<std::string_view, CheckResult::Standing> standing_;
};

}  // namespace

std::vector<Finding> Report::standing() const {
  std::vector<Finding> all = findings;
  for (const auto& [finding, rule] : silenced) all.push_back(finding);
  return all;
}

Report diagnose(const state::World& world, const Options& options, const std::vector<Finding>& standing,
                const Report& earlier, const state::History& history) {
  const CheckContext context(world, history, options, standing, earlier.audit, earlier.pass.get());
  Diagnosis diagnosis(context, standing);
  for (const Check& check : all_checks()) diagnosis.run(check, earlier);
  diagnosis.end_superseded(consolidate(context, diagnosis.report));
  Report report = std::move(diagnosis.report);
  join_members(world, standing, report);
  report.audit = context.audit;
  report.pass = context.pass;
  report.coverage_table = make_coverage_table(context, earlier.coverage_table);
  if (report.coverage_table.general.empty() && report.coverage_table.gaps.empty() && report.ran.empty() &&
      !world.cluster) {
    const std::string why = world.watch.parts.host ? "this host has no RDMA device" : "there is nothing to check";
    report.coverage_table.general.push_back(
        {DoubtCode::nothing_checked, {}, world.discovery.error ? world.discovery.error->message : why});
  }
  return report;
}

}  // namespace ibx::analysis
