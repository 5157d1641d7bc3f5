// Plays seeded histories of incidents against the real daemon: `simulation [COUNT [FIRST SEED]]`.
#include <unistd.h>

#include <filesystem>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/text.h"
#include "simulation/incidents.h"
#include "simulation/properties.h"

namespace ibx::simulation {
namespace {

constexpr std::size_t kStepsOfAHistory = 40;

struct Step {
  const IncidentKind* incident = nullptr;
  unsigned choice = 0;
  Duration pause{};  // After the incident, until the exporter looks.
  unsigned loss_percent = 0;
  std::optional<unsigned> lag{};  // The subnet manager reacts only after this many MADs, in the middle of a sweep.
};

using History = std::vector<Step>;

History make_history(unsigned seed) {
  constexpr std::array<Duration, 10> kPauses{3s, 20s, 20s, 1min, 1min, 150s, 6min, 40min, 25h, 72h};
  std::mt19937 chance(seed);
  std::vector<const IncidentKind*> urn;
  for (const IncidentKind& kind : all_incidents()) urn.insert(urn.end(), kind.weight, &kind);
  History history(kStepsOfAHistory);
  for (Step& step : history) {
    step = {urn[chance() % urn.size()], static_cast<unsigned>(chance()), kPauses[chance() % kPauses.size()],
            chance() % 8 == 0 ? 3U : 0U};
    if (chance() % 3 == 0) step.lag = chance() % 120;
  }
  return history;
}

class Trial {
 public:
  Trial(unsigned seed, Coverage& coverage)
      : cluster_(seed, std::filesystem::temp_directory_path() / fmt::format("simulation-{}", ::getpid())),
        properties_(cluster_, coverage) {}

  std::optional<Violation> play(const History& history) try {
    look({});
    for (const Step& step : history) {
      const std::string what = step.incident->happen(cluster_, step.choice);
      if (what.empty()) continue;
      story.push_back(fmt::format("{}; {} later{}{}", what, format_duration(step.pause),
                                  step.loss_percent > 0 ? ", with lost MADs" : "",
                                  step.lag ? fmt::format(", with new routes after {} MADs", *step.lag) : ""));
      look(step);
    }
    story.emplace_back("the disk works, and the exporter looks a few times");
    cluster_.set_disk(Disk::healthy);
    for (const Duration pause : {Duration(31min), Duration(1min)}) look({.pause = pause});
    properties_.check_that_faults_are_noticed();
    story.emplace_back("everything is mended");
    mend_everything(cluster_);
    look({.pause = 6min});
    acknowledge_damage(cluster_);
    for (const Duration pause : {Duration(16min), Duration(13h), Duration(6min)}) look({.pause = pause});
    properties_.check_live();
    return std::nullopt;
  } catch (const Violation& violation) {
    return violation;
  }

  std::vector<std::string> story;

 private:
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

// Leaves out each step, and each step's trouble, without which the same property still breaks.
History shortened(unsigned seed, History history, std::string_view property) {
  const auto keep_if_it_fails = [&](const History& shorter) {
    Coverage ignored;
    const auto violation = Trial(seed, ignored).play(shorter);
    if (violation && violation->property == property) history = shorter;
  };
  for (std::size_t size = 0; std::exchange(size, history.size()) != history.size();) {
    for (std::size_t index = history.size(); index-- > 0;) {
      History shorter = history;
      shorter.erase(shorter.begin() + static_cast<std::ptrdiff_t>(index));
      keep_if_it_fails(shorter);
    }
  }
  for (std::size_t index = 0; index < history.size(); ++index) {
    History calmer = history;
    calmer[index].loss_percent = 0;
    calmer[index].lag.reset();
    keep_if_it_fails(calmer);
  }
  return history;
}

void print_failure(unsigned seed, const Violation& first) {
  Coverage ignored;
  const History history = shortened(seed, make_history(seed), first.property);
  Trial trial(seed, ignored);
  const Violation violation = trial.play(history).value_or(first);
  fmt::print("Seed {} breaks \"{}\": {}\n  {}\n", seed, violation.property, violation.what(),
             join(trial.story, "\n  "));
}

int run(unsigned count, unsigned first_seed) {
  constexpr unsigned kMostFailures = 3;
  constexpr unsigned kSeedsThatCoverAll = 100;
  Coverage coverage;
  for (const char* name : {"a fault kept a scope from being ok",
                           "events added up",
                           "told device_replaced",
                           "views agreed on ok",
                           "views agreed on warning",
                           "views agreed on critical",
                           "views agreed on unknown",
                           "ended as repaired",
                           "ended as superseded",
                           "ended as replaced",
                           "ended as retired",
                           "ended as expired",
                           "raised sm_missing",
                           "raised device_unresponsive",
                           "raised link_down",
                           "raised link_errors",
                           "raised link_flapping",
                           "raised link_degraded",
                           "raised cable_alarm",
                           "raised rail_mismatch",
                           "a live host's dead link was a warning"})
    coverage[name] = 0;
  unsigned failures = 0;
  for (unsigned seed = first_seed; seed < first_seed + count && failures < kMostFailures; ++seed) {
    const auto violation = Trial(seed, coverage).play(make_history(seed));
    if (violation) print_failure(seed, *violation);
    failures += violation ? 1 : 0;
  }
  if (failures > 0) return 1;
  for (const auto& [name, times] : coverage) fmt::print("{:>9} {}\n", times, name);
  const bool is_covered =
      count < kSeedsThatCoverAll || std::ranges::none_of(coverage, [](const auto& entry) { return entry.second == 0; });
  fmt::print("{} from seed {} broke no property{}.\n", counted(count, "history", "histories"), first_seed,
             is_covered ? "" : ", but some cases never came up");
  return is_covered ? 0 : 1;
}

}  // namespace
}  // namespace ibx::simulation

int main(int argc, char** argv) {
  ibx::log::configure(ibx::log::Level::none, ibx::log::Format::logfmt);
  const auto count = argc > 1 ? ibx::parse_decimal(argv[1]) : 200;
  const auto first_seed = argc > 2 ? ibx::parse_decimal(argv[2]) : 0;
  if (count && first_seed) return ibx::simulation::run(*count, *first_seed);
  fmt::print(stderr, "usage: simulation [COUNT [FIRST SEED]]\n");
  return 2;
}
