// The model says which findings there must be, and the daemons must have exactly those.
#include "infiniband_exporter/base/text.h"
#include "simulation/drill_faults.h"
#include "simulation/history.h"
#include "simulation/incidents.h"

namespace ibx::simulation {
namespace {

using answers::Json;

bool is_at(const Json& finding, const std::string& where) {
  const auto text = [&](const char* key) { return finding.at(key).get<std::string>(); };
  return where.empty() || where == text("name") || where == text("device") || where == text("netdev") ||
         where == text("name") + "/" + finding.at("port").dump();
}

bool meets(const Json& finding, const Expected& expected) {
  return finding.at("check").get<std::string>() == expected.check && is_at(finding, expected.where);
}

class Drill {
 public:
  Drill(unsigned seed, const std::string& directory, Cases& cases)
      : cluster_(
            seed, directory,
            {.has_own_host = true, .is_large = true, .has_plan = seed % 2 == 0, .shards = seed % 3 == 0 ? 2U : 1U}),
        cases_(cases) {}

  void play(const History& history, std::vector<std::string>& story) {
    story.push_back(fmt::format("{}, and {}", counted(cluster_.site.shards, "shard", "shards"),
                                cluster_.site.has_plan ? "a plan" : "no plan"));
    look(1s);
    hold_against_model();
    for (const Step& step : history) {
      const DrillFault& fault = all_drill_faults()[step.incident % all_drill_faults().size()];
      if (!fits_site(fault)) continue;
      repair_if(
          [&](const DrillFault& other) {
            return other.takes == fault.takes || other.takes == DrillFault::kAll || fault.takes == DrillFault::kAll;
          },
          story);
      plant(fault, step.choice, story);
      if (step.lag) restart(step, story);
      if ((fault.needs & DrillFault::kAWeek) != 0) repair_if([](const DrillFault& /*any*/) { return true; }, story);
    }
    repair_if([](const DrillFault& /*any*/) { return true; }, story);
  }

 private:
  bool fits_site(const DrillFault& fault) const {
    const unsigned lacking = (cluster_.site.has_plan ? DrillFault::kNoPlan : DrillFault::kPlan) |
                             (cluster_.site.shards > 1 ? DrillFault::kOneShard : 0);
    return (fault.needs & lacking) == 0;
  }

  void plant(const DrillFault& fault, unsigned choice, std::vector<std::string>& story) {
    story.push_back(fmt::format("{} (choice {})", fault.name, choice % 20));
    standing_.emplace_back(&fault, fault.plant(cluster_, choice));
    if ((fault.needs & DrillFault::kFirstDay) != 0) begin_anew(cluster_);
    for (int turn = 0; (fault.needs & DrillFault::kAWeek) != 0 && turn < 7 * 6; ++turn) look(4h);
    // The routes have the longest interval. The others need two readings after a link has come up.
    for (const Duration pause : {Duration(1min), Duration(61min), Duration(6min)}) look(pause);
    hold_against_model();
  }

  void repair_if(const std::function<bool(const DrillFault&)>& is_meant, std::vector<std::string>& story) {
    const auto repaired = std::erase_if(standing_, [&](const auto& entry) {
      if (!is_meant(*entry.first)) return false;
      story.push_back(fmt::format("repaired: {}", entry.first->name));
      entry.second.repair();
      return true;
    });
    if (repaired == 0) return;
    // Half a day lets the link-downs of a repair expire, so that no cable flaps by being changed.
    for (const Duration pause : {Duration(1min), Duration(13h), Duration(6min)}) look(pause);
    hold_against_model();
  }

  // What was known is known at once. Its findings need no second reading.
  void restart(const Step& step, std::vector<std::string>& story) {
    story.emplace_back(step.choice % 2 == 0 ? "the exporter is killed" : "the exporter restarts");
    cluster_.stop_exporter(/*is_killed=*/step.choice % 2 == 0);
    cluster_.pass(3s);
    cluster_.start_exporter();
    scrape();
    check_found(findings_of(verdicts()));
    look(1min);
    hold_against_model();
    ++cases_["a restart kept the findings"];
  }

  void scrape() {
    for (unsigned shard = 1; shard <= cluster_.site.shards; ++shard)
      cluster_.get("/metrics", {{"collect[]", "switch"}}, shard);
  }

  // The scrapes read the switches alone. All else is the daemon's background work.
  void look(Duration pause) {
    cluster_.model.count_downs();
    cluster_.model.run_manager();
    cluster_.pass(pause);
    scrape();
    for (int turn = 0; turn < 2; ++turn) {
      cluster_.pass(6s);
      cluster_.run_what_is_due();
    }
  }

  std::vector<Json> verdicts() {
    std::vector<Json> all;
    for (unsigned shard = 1; shard <= cluster_.site.shards; ++shard)
      all.push_back(Json::parse(cluster_.get("/api/v1/findings", {}, shard).value()));
    return all;
  }

  static std::vector<Json> findings_of(const std::vector<Json>& verdicts) {
    std::vector<Json> findings;
    for (const Json& verdict : verdicts) std::ranges::copy(verdict.at("findings"), std::back_inserter(findings));
    return findings;
  }

  std::vector<Expected> expected() const {
    std::vector<Expected> all;
    for (const auto& [fault, planted] : standing_) std::ranges::copy(planted.findings, std::back_inserter(all));
    return all;
  }

  void check_found(const std::vector<Json>& findings) {
    for (const Expected& one : expected()) {
      const auto found = std::ranges::find_if(findings, [&](const Json& finding) { return meets(finding, one); });
      if (found == findings.end()) throw Violation("sound", fmt::format("there is no {} {}", one.check, one.where));
      if (!one.command.empty() && std::ranges::count(found->at("commands"), Json(one.command)) == 0)
        throw Violation("truthful", fmt::format("the advice lacks `{}`: {}", one.command, found->at("advice").dump()));
      ++cases_["drilled " + one.check];
    }
  }

  void check_quiet(const std::vector<Json>& findings) const {
    const std::vector<Expected> all = expected();
    for (const Json& finding : findings) {
      if (std::ranges::none_of(all, [&](const Expected& one) { return meets(finding, one); }))
        throw Violation("quiet", fmt::format("{}: {}", finding.at("check").dump(), finding.at("summary").dump()));
    }
  }

  static unsigned count_in(const std::vector<Json>& verdicts, std::string_view subject, const char* state) {
    unsigned count = 0;
    for (const Json& verdict : verdicts) {
      for (const Json& row : verdict.at("coverage"))
        count += row.at("subject").get<std::string>() == subject ? row.at(state).get<unsigned>() : 0;
    }
    return count;
  }

  // A healthy site is read whole, and what cannot be read is a doubt.
  void check_coverage(const std::vector<Json>& verdicts) {
    const bool has_doubt = std::ranges::any_of(verdicts, [](const Json& verdict) { return !verdict.at("conclusive"); });
    const bool is_all_ok =
        std::ranges::all_of(verdicts, [](const Json& verdict) { return verdict.at("status") == "ok"; });
    for (const auto& [fault, planted] : standing_) {
      if (planted.subject.empty()) continue;
      if (count_in(verdicts, planted.subject, "unread") == 0 || !has_doubt || is_all_ok)
        throw Violation("sound", fmt::format("{} passes for read", planted.subject));
      ++cases_["what was unread was a doubt"];
    }
    if (!standing_.empty()) return;
    if (!is_all_ok) throw Violation("live", verdicts.front().at("doubts").dump() + verdicts.back().at("doubts").dump());
    const std::size_t ends = 2 * cluster_.model.cables.size();
    const auto switches = static_cast<std::size_t>(std::ranges::count_if(cluster_.model.nodes, &Node::is_switch));
    const std::size_t adapters = cluster_.model.nodes.size() - switches;
    const std::map<std::string_view, std::size_t> all{{"switch_counters", switches},
                                                      {"switch_hardware", switches},
                                                      {"routes", switches},
                                                      {"partitions", adapters},
                                                      {"bit_errors", ends},
                                                      {"optics", ends},
                                                      {"host", cluster_.host.devices.size()}};
    for (const auto& [subject, count] : all) {
      if (const unsigned read = count_in(verdicts, subject, "read"); read != count)
        throw Violation("live", fmt::format("of {}, {} of {} are read", subject, read, count));
    }
    ++cases_["a healthy site was read whole"];
  }

  void hold_against_model() {
    const std::vector<Json> all = verdicts();
    const std::vector<Json> findings = findings_of(all);
    check_quiet(findings);
    check_found(findings);
    check_coverage(all);
  }

  Cluster cluster_;
  Cases& cases_;
  std::vector<std::pair<const DrillFault*, Planted>> standing_;
};

std::vector<std::string> cases_of_drills() {
  std::vector<std::string> cases{"a restart kept the findings", "what was unread was a doubt",
                                 "a healthy site was read whole"};
  for (const analysis::Check& check : analysis::all_checks()) cases.push_back(fmt::format("drilled {}", check.name));
  return cases;
}

}  // namespace

const KindOfHistory kDrill{7, play_with<Drill>, cases_of_drills};

}  // namespace ibx::simulation
