#pragma once

#include "infiniband_exporter/analysis/verdict/verdict.h"
#include "infiniband_exporter/answers/verdict.h"

namespace ibx::analysis {

// Both sides of the answer that a head asks its members for.

// Adds what the head needs to the daemon's answer. `verdict` is the one that the answer was made from.
void add_detail(const state::World& world, const Verdict& verdict, std::span<const Event> events,
                answers::Report& answer);

// What a member has said, within limits, and not yet placed in the cluster. None of it is trusted.
struct MemberAnswer {
  std::string own_name{};
  state::MemberReport report{};
  std::vector<Event> events{};
};

// `may_be_large` is for one that speaks for a fabric.
MemberAnswer read_member_answer(const answers::Report& answer, bool may_be_large);

answers::HostPort answer_of(const state::MemberPort& port);

}  // namespace ibx::analysis
