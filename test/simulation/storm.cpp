#include "simulation/incidents.h"
#include "simulation/properties.h"

namespace ibx::simulation {
namespace {

const IncidentKind& incident_of(const Step& step) {
  static const std::vector<const IncidentKind*> urn = [] {
    std::vector<const IncidentKind*> kinds;
    for (const IncidentKind& kind : all_incidents()) kinds.insert(kinds.end(), kind.weight, &kind);
    return kinds;
  }();
  return *urn[step.incident % urn.size()];
}

class Storm {
 public:
  Storm(unsigned seed, const std::string& directory, Cases& cases)
      : cluster_(seed, directory, {.exports_adapters = seed % 3 == 0, .has_own_host = true}),
        properties_(cluster_, cases) {}

  void play(const History& history, std::vector<std::string>& story) {
    constexpr unsigned kStepsBetweenLulls = 20;
    look({});
    for (const Step& step : history) {
      const std::string what = incident_of(step).happen(cluster_, step.choice);
      if (what.empty()) continue;
      story.push_back(fmt::format("{}; {} later{}{}", what, format_duration(step.pause),
                                  step.loss_percent > 0 ? ", with lost MADs" : "",
                                  step.lag ? fmt::format(", with new routes after {} MADs", *step.lag) : ""));
      look(step);
      if (step.incident / 1024 % kStepsBetweenLulls == 0) lull(story);
    }
    lull(story);

    story.emplace_back("everything is repaired");
    repair_everything(cluster_);
    look({.pause = 6min});
    acknowledge_damage(cluster_);
    for (const Duration pause : {Duration(16min), Duration(13h), Duration(6min)}) look({.pause = pause});
    properties_.check_live();
  }

 private:
  void lull(std::vector<std::string>& story) {
    story.emplace_back("the disk works, and the exporter looks a few times");
    cluster_.set_disk(Disk::healthy);
    for (const Duration pause : {Duration(31min), Duration(1min)}) look({.pause = pause});
    properties_.check_that_faults_are_noticed();
  }

  // A scrape sees the change, the daemon's background work follows it up, and a second scrape gives the verdict.
  void look(const Step& step) {
    Model& model = cluster_.model;
    app::Observer& observer = cluster_.exporter->main();
    model.count_downs();
    properties_.note_truth();
    if (!step.lag) model.run_manager();
    cluster_.pass(step.pause);
    properties_.note_truth();
    model.mads_until_manager_runs = step.lag;
    model.loss_percent = step.loss_percent;
    properties_.check_reading(cluster_.get("/metrics", {{"collect[]", "findings"}}).value());
    cluster_.clock.advance(2s);
    observer.run_what_is_due();
    model.loss_percent = 0;
    model.run_manager();
    const std::string metrics = cluster_.get("/metrics", {{"collect[]", "findings"}}).value();
    observer.await_archive();
    properties_.check(metrics, step.choice / 1024);
  }

  Cluster cluster_;
  Properties properties_;
};

std::vector<std::string> cases_of_storms() {
  std::vector<std::string> cases{"a fault kept a scope from being ok", "a fault that the model shows had its finding",
                                 "events added up", "told device_replaced", "a live host's dead link was a warning"};
  for (const char* status : {"ok", "warning", "critical", "unknown"})
    cases.push_back(fmt::format("views agreed on {}", status));
  for (const char* reason : {"repaired", "superseded", "replaced", "retired", "expired"})
    cases.push_back(fmt::format("ended as {}", reason));
  for (const char* check : {"sm_missing", "device_unresponsive", "link_down", "link_errors", "link_flapping",
                            "link_degraded", "cable_alarm", "rail_mismatch"})
    cases.push_back(fmt::format("raised {}", check));
  return cases;
}

}  // namespace

const KindOfHistory kStorm{40, play_with<Storm>, cases_of_storms};

}  // namespace ibx::simulation
