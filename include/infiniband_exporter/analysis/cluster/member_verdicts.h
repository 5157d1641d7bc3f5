#pragma once

#include "infiniband_exporter/analysis/verdict/verdict.h"

namespace ibx::analysis {

// Adds the doubts and the coverage of these members. Equal doubts of many are one.
void add_members_to(Verdict& verdict, const Snapshot& snapshot, std::span<const state::Member* const> members,
                    bool is_of_everything);

// For each member, in their order: the findings at its own adapters and cables, and its doubts.
struct MemberVerdict {
  Status status = Status::unknown;
  std::vector<const Finding*> findings{};  // Worst first.
  std::vector<Doubt> doubts{};
};
std::vector<MemberVerdict> judge_members(const Snapshot& snapshot);

}  // namespace ibx::analysis
