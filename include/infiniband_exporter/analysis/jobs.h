#pragma once

#include "infiniband_exporter/analysis/diagnose.h"
#include "infiniband_exporter/analysis/reach.h"
#include "infiniband_exporter/model/job.h"

namespace ibx::analysis {

// The running jobs, placed on the fabric. It never changes.
class JobMap {
 public:
  struct Entry {
    Job job{};
    Reach::Hosts hosts{};
    std::string missing_nodes{};  // A hostlist of those that are not on the fabric.
    std::optional<Time>
        ended_at{};  // A fault is often seen only after it has ended a job, so events still name this one.
  };

  JobMap(std::vector<Job> running, const state::World& world, const JobMap* earlier);

  const std::vector<Entry>& entries() const { return entries_; }
  const Job* find_running(std::string_view id) const;
  std::vector<TouchedJob> jobs_at(const Place& place) const;
  std::vector<std::string> ids_at(const Place& place) const;  // Also of those that have just ended.
  const std::string& remark() const { return remark_; }       // Why some nodes were not found.

  const Time time;

 private:
  Reach reach_;
  std::vector<Entry> entries_;
  std::string remark_;
};

struct JobsState {
  std::string doubt(const state::World& world) const;  // Empty if there is none.

  std::shared_ptr<const JobMap> map{};  // Null until Slurm has been asked.
  std::optional<Error> error{};
};

// Only what can hurt these hosts, each finding with how. One that is not on the fabric is a doubt.
Result<Report> report_for(const std::string& nodes, const state::World& world, const Report& whole);

}  // namespace ibx::analysis
