#pragma once

#include "infiniband_exporter/state/link_values.h"
#include "infiniband_exporter/state/memory.h"

// Which link-downs are the link's own fault. docs/findings.md gives the rules, under link_flapping.
namespace ibx::analysis {

void add_fall(state::LinkHistory& link, Time from, Time to, std::uint64_t count);
void excuse_falls(state::LinkHistory& link, Time until = Time::max());

// Excuses the recent falls that a reboot explains, and adds a note of that for each link's record.
void excuse_reboots(const state::World& world, state::History& history, std::vector<state::LinkNote>& notes);

struct FallCount {
  std::uint64_t unexcused = 0;
  std::uint64_t excused = 0;
  Time first{};  // When the first unexcused one was seen.
};
// In the last `span`. Of a reading that covers a longer time, only that share of the unexcused ones counts.
FallCount count_falls(const state::History& history, const Place::Key& link, Time now, Duration span);

}  // namespace ibx::analysis
