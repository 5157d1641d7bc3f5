#pragma once

#include "infiniband_exporter/analysis/verdict/doubts.h"

// How much of each subject was read. The coverage table visits every device, link or port that a subject has, and asks
// that subject's rule about it. What no rule accounts for is unread, and so a doubt.
namespace ibx::analysis {

// Of one subject, at one device, link or port.
struct Coverage {
  enum class State : std::uint8_t { read, unread, unsupported, switched_off };
  static constexpr std::array kStates{State::read, State::unread, State::unsupported, State::switched_off};

  static Coverage of(State state) { return {state, std::nullopt, ""}; }
  static Coverage unread(DoubtCode code, std::string reason) { return {State::unread, code, std::move(reason)}; }
  // A finding, or a doubt about the same device, says why.
  static Coverage unread_as_reported() { return of(State::unread); }

  State state = State::unread;
  std::optional<DoubtCode> doubt = DoubtCode::read_failed;
  std::string reason = "not read";  // Completes "2 switches are ...".
  bool is_general = false;          // The reason is a whole message, and holds for all places alike.
  std::string failure{};            // What a failing tool said.
};

std::string_view to_string(Coverage::State state);

// By subject and state.
template <class Count>
struct BasicTallies {
  Count& at(Subject subject, Coverage::State state) {
    return counts.at(static_cast<std::size_t>(subject)).at(static_cast<std::size_t>(state));
  }
  Count at(Subject subject, Coverage::State state) const {
    return counts.at(static_cast<std::size_t>(subject)).at(static_cast<std::size_t>(state));
  }
  template <class Other>
  void add(const BasicTallies<Other>& other) {
    for (std::size_t subject = 0; subject < counts.size(); ++subject) {
      for (std::size_t state = 0; state < Coverage::kStates.size(); ++state)
        counts[subject][state] += other.counts[subject][state];
    }
  }

  std::array<std::array<Count, Coverage::kStates.size()>, kSubjects.size()> counts{};
};
using Tallies = BasicTallies<unsigned>;

// A device, or a port of this host, whose coverage is a doubt.
struct Gap {
  Subject subject = Subject::switch_counters;
  Place place{};
  bool is_switch = false;
  Coverage coverage{};
};

struct CoverageTable {
  // Each thing that was counted is in one of these three.
  std::vector<BasicTallies<std::uint8_t>> by_device{};  // By DeviceIndex. A device has at most 254 ports.
  Tallies of_this_host{};
  Tallies of_no_place{};  // The history, and a fabric of which no device is known.

  std::vector<Doubt> general{};
  std::vector<Gap> gaps{};
};

// At the devices that the context's pass leaves out, what `earlier` says of their links still holds.
CoverageTable make_coverage_table(const CheckContext& context, const CoverageTable& earlier);

// One doubt for each cause.
std::vector<Doubt> doubts_about(std::span<const Gap* const> gaps);

// The rules, in src/analysis/coverage/.
namespace coverage {

// One thing that a subject has. Which fields are set follows from the subject's row in coverage.cpp.
struct Item {
  DeviceIndex index = Port::kNoPeer;
  const state::Link* link = nullptr;
  const state::LinkEnd* end = nullptr;
  const std::string* own_adapter = nullptr;
};

using Rule = Coverage(const CheckContext&, const Item&);
Rule of_switch_counters, of_adapter_counters, of_link_rate;
Rule of_partitions, of_routes;
Rule of_bit_errors, of_optics, of_switch_hardware;
Rule of_own_adapter, of_history;

// What the subject is where this process does not read it.
Coverage not_wanted(const CheckContext& context, Subject subject);

// The daemon's first round of a subject that no flag asked for is no doubt, until it is overdue. Each device has a
// first round of its own, since hosts come and go.
Coverage not_read_yet(const CheckContext& context, Subject subject, DeviceIndex index, Duration interval,
                      Coverage unread);

bool is_stale(const state::World& world, Time read_at);
std::string not_for_a_window(const state::World& world);  // "not read in the last 5m"

}  // namespace coverage
}  // namespace ibx::analysis
