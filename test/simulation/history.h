#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "infiniband_exporter/base/time.h"

// What the two kinds of seeded history have in common.
namespace ibx::simulation {

struct Violation : std::runtime_error {
  Violation(std::string_view broken, const std::string& what) : runtime_error(what), property(broken) {}

  std::string_view property;
};

// How often each thing that the properties are about came up. A run in which one never did has shown nothing.
using Cases = std::map<std::string, std::uint64_t>;

struct Step {
  unsigned incident = 0;  // Each kind of history reads these two in its own way.
  unsigned choice = 0;
  Duration pause{};  // After the incident, until the exporter looks.
  unsigned loss_percent = 0;
  std::optional<unsigned> lag{};  // The subnet manager reacts only after this many MADs, in the middle of a sweep.
};
using History = std::vector<Step>;

struct Outcome {
  std::optional<Violation> violation{};
  std::vector<std::string> story{};
};

template <class Player>
Outcome play_with(unsigned seed, const History& history, const std::string& directory, Cases& cases) {
  Outcome outcome;
  try {
    Player(seed, directory, cases).play(history, outcome.story);
  } catch (const Violation& violation) {
    outcome.violation = violation;
  }
  return outcome;
}

// Any part of a history is a history too, so that one which fails can be shortened.
struct KindOfHistory {
  std::size_t steps;
  Outcome (*play)(unsigned seed, const History& history, const std::string& directory, Cases& cases);
  std::vector<std::string> (*required_cases)();
};

// Many things go wrong at once, with the fabric and with the exporter.
extern const KindOfHistory kStorm;
// A few faults at a time, of every check. The findings have to be exactly theirs.
extern const KindOfHistory kDrill;

}  // namespace ibx::simulation
