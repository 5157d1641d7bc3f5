#pragma once

#include <map>
#include <set>

#include "infiniband_exporter/analysis/options.h"
#include "infiniband_exporter/model/finding.h"
#include "infiniband_exporter/state/world.h"

namespace ibx::analysis {

struct Report {
  std::vector<Finding> findings{};  // Worst first.

  // Findings that --findings.silences covers, each with its entry.
  std::vector<std::pair<Finding, formats::SilenceRule>> silenced{};

  // Found by a process with other flags, which shares the state directory. They are stored again, and never shown.
  std::vector<Finding> dormant{};

  // Every check is in one of these two.
  std::set<std::string_view> ran{};
  std::map<std::string_view, std::string> skipped{};  // With the reason.

  // Why a report without warnings may not mean that all is well.
  std::vector<std::string> doubts{};

  std::vector<std::string> notes{};  // Worth knowing, and no doubt.

  bool is_conclusive() const { return doubts.empty(); }
  std::vector<Finding> standing() const;  // Silenced ones too.
};

// A pure function: it reads no clock and asks nobody. Of the findings that stood until now, each keeps its `since`, and
// stands on wherever the world has nothing new to say of its place.
Report diagnose(const state::World& world, const Options& options, const std::vector<Finding>& standing = {});

}  // namespace ibx::analysis
