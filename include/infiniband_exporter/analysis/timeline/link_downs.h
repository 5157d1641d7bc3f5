#pragma once

#include "infiniband_exporter/state/link_values.h"
#include "infiniband_exporter/state/memory.h"

// Which link-downs are the link's own fault. docs/findings.md gives the rules, under link_flapping.
namespace ibx::analysis {

void add_link_downs(state::LinkHistory& link, Time from, Time to, std::uint64_t count);
void discount_link_downs(state::LinkHistory& link, Time until = Time::max());

// Discounts the recent link-downs that a reboot explains, and adds a note of that for each link's record.
void discount_reboots(const state::World& world, state::History& history, std::vector<state::LinkNote>& notes);

struct DownTotals {
  std::uint64_t undiscounted = 0;
  std::uint64_t discounted = 0;
  Time first{};  // When the first unexcused one was seen.
};
// In the last `span`. Of a reading that covers a longer time, only that share of the unexcused ones counts.
DownTotals count_link_downs(const state::History& history, const Place::Key& link, Time now, Duration span);

}  // namespace ibx::analysis
