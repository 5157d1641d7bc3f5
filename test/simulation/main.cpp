// Plays seeded histories against the real daemon: `simulation [COUNT [FIRST SEED]]`. An even seed is a storm, and an
// odd one a drill.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/text.h"
#include "simulation/history.h"

namespace ibx::simulation {
namespace {

const KindOfHistory& kind_of(unsigned seed) { return seed % 2 == 0 ? kStorm : kDrill; }

History make_history(unsigned seed) {
  constexpr std::array<Duration, 10> kPauses{3s, 20s, 20s, 1min, 1min, 150s, 6min, 40min, 25h, 72h};
  std::mt19937 chance(seed);
  History history(kind_of(seed).steps);
  for (Step& step : history) {
    step = {static_cast<unsigned>(chance()), static_cast<unsigned>(chance()), kPauses[chance() % kPauses.size()],
            chance() % 8 == 0 ? 3U : 0U};
    if (chance() % 3 == 0) step.lag = chance() % 120;
  }
  return history;
}

Outcome play(unsigned seed, const History& history, Cases& cases) {
  const std::string directory = std::filesystem::temp_directory_path() / fmt::format("simulation-{}", ::getpid());
  return kind_of(seed).play(seed / 2, history, directory, cases);
}

// Leaves out each step, and each step's trouble, without which the same property still breaks.
History shortened(unsigned seed, History history, std::string_view property) {
  const auto keep_if_it_fails = [&](const History& shorter) {
    Cases ignored;
    const auto violation = play(seed, shorter, ignored).violation;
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
  Cases ignored;
  const History history = shortened(seed, make_history(seed), first.property);
  log::configure(log::Level::info, log::Format::logfmt);
  const Outcome outcome = play(seed, history, ignored);
  log::configure(log::Level::none, log::Format::logfmt);

  const Violation violation = outcome.violation.value_or(first);
  fmt::print("Seed {} breaks \"{}\": {}\n  {}\n", seed, violation.property, violation.what(),
             join(outcome.story, "\n  "));
  std::fflush(stdout);
}

int run(unsigned count, unsigned first_seed) {
  constexpr unsigned kMostFailures = 3;
  constexpr unsigned kSeedsThatCoverAll = 200;
  Cases cases;
  for (const KindOfHistory* kind : {&kStorm, &kDrill}) {
    for (const std::string& name : kind->required_cases()) cases[name] = 0;
  }
  unsigned failures = 0;
  for (unsigned seed = first_seed; seed < first_seed + count && failures < kMostFailures; ++seed) {
    const auto violation = play(seed, make_history(seed), cases).violation;
    if (violation) print_failure(seed, *violation);
    failures += violation ? 1 : 0;
  }
  if (failures > 0) return 1;
  for (const auto& [name, times] : cases) fmt::print("{:>9} {}\n", times, name);
  const bool is_covered =
      count < kSeedsThatCoverAll || std::ranges::none_of(cases, [](const auto& entry) { return entry.second == 0; });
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
