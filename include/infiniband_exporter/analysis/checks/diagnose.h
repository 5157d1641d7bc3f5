#pragma once

#include "infiniband_exporter/analysis/checks/pass.h"
#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/analysis/verdict/coverage.h"
#include "infiniband_exporter/state/memory.h"

namespace ibx::analysis {

struct SilencedFinding {
  Finding finding;
  formats::SilenceRule rule;
};

struct EndedFinding {
  Finding finding;
  EndReason reason = EndReason::repaired;
  std::string successor{};  // The check of the finding that supersedes it, where that is known.
};

// All that the checks make of a world. It is no verdict: a Judge makes those from it.
struct Report {
  std::vector<Finding> findings{};  // Worst first.
  std::vector<SilencedFinding> silenced{};
  // Found by a process with other flags, which shares the state directory. They are stored again, and never shown.
  std::vector<Finding> dormant{};
  // Each finding that stood before is in one of the three lists above, or in this one.
  std::vector<EndedFinding> ended{};
  // Every check is in one of these two.
  std::set<std::string_view> ran{};
  std::map<std::string_view, Skip> skipped{};

  std::vector<std::pair<std::string_view, std::string>> left_out{};  // What some checks ran without, and why.
  std::set<Guid> hosts_off{};  // Members that do not answer, and whose links the fabric shows down.
  CoverageTable coverage_table{};
  std::vector<std::string> notes{};  // Worth knowing, and no doubt.
  std::shared_ptr<const Audit> audit{};
  std::shared_ptr<const Pass> pass{};

  std::vector<Finding> standing() const;  // Silenced ones too.
};

// A pure function: it reads no clock and asks nobody. Of the findings that stood until now, each keeps its `since`, and
// stands on unless it ends for a reason.
Report diagnose(const state::World& world, const Options& options, const std::vector<Finding>& standing = {},
                const Report& earlier = {}, const state::History& history = {});

}  // namespace ibx::analysis
