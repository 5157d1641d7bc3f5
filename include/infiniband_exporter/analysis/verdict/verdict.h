#pragma once

#include "infiniband_exporter/analysis/verdict/snapshot.h"
#include "infiniband_exporter/model/trace.h"

// The one place that decides whether something is fine. Every route, command and metric prints a Verdict from here.
namespace ibx::analysis {

// A fault that is known outranks what is not known.
Status worse_of(Status one, Status other);
Status status_of(Severity worst, bool has_doubts);

struct Verdict {
  Status status = Status::unknown;
  std::vector<Finding> findings{};  // Worst first.
  std::vector<SilencedFinding> silenced{};
  std::vector<Doubt> doubts{};
  Tallies coverage{};  // Of the devices on which the scope depends.

  // The subjects of which nothing was read.
  std::vector<Subject> not_checked() const;
};

// What a daemon has found by itself. Its head gets that, since two daemons may watch each other.
Verdict without_members(Verdict verdict);

// What a verdict is about: everything that the process watches, unless one of the other fields is set.
struct Scope {
  std::optional<formats::Places> places{};  // Hosts, switches and cables. A job is the hosts that it runs on.
  const Traces* paths = nullptr;
  bool suggests_names = true;  // For a place that is unknown. It is slow, and only helps someone who typed the name.
};

// Judges scopes of one snapshot, and shares the work that they have in common. Not thread-safe.
class Judge {
 public:
  explicit Judge(Snapshot snapshot) : snapshot_(std::move(snapshot)) {}

  // An entry that matches nothing is no error here, but a doubt of the verdict.
  Result<Scope> scope_of(std::string_view places);
  // The status is `ok` only if all that the scope needs was read by this process, lately, and with its memory whole.
  Verdict judge(const Scope& scope = {});

  Verdict judge_job(const Job& job);

  // Of the hosts in a hostlist.
  std::vector<Guid> adapters_of(std::string_view nodes);

  const formats::NameIndex& names();
  Reach& reach();

 private:
  Snapshot snapshot_;
  std::optional<formats::NameIndex> names_;
  std::optional<Reach> reach_;
};

}  // namespace ibx::analysis
