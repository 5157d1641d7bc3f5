#pragma once

#include "infiniband_exporter/analysis/explain/explanation.h"

namespace ibx::analysis {

// One end of the connection that failed.
struct FailedEnd {
  std::string host{};
  std::vector<Guid> adapters{};  // All of that host.
  std::vector<Guid> used{};      // Those that the connection may have used.
};

// Finds on the fabric the hosts and adapters that a job's log names.
class FailedEnds {
 public:
  FailedEnds(const Crash& crash, const state::World& world, Judge& judge);

  bool are_both_known() const;
  bool has(const std::vector<Guid>& adapters, const Place& place) const;  // The place is at one of these.
  std::vector<Guid> adapters_in_question(bool on_every_rail);

  FailedEnd own;
  FailedEnd peer;
  std::vector<FailedEnd> job;  // If any of its hosts may be an end. `own` then has all their adapters.
  std::string peer_name;

 private:
  std::vector<Guid> guids_of(const std::string& place);
  FailedEnd end_of(const std::string& host, const std::string& rail);
  void find_ends();
  void find_hosts_of_job();

  const Crash& crash_;
  const formats::LogEntry* error_;
  const state::World& world_;
  Judge& judge_;
};

}  // namespace ibx::analysis
