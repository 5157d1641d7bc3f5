#pragma once

#include "infiniband_exporter/analysis/checks/diagnose.h"
#include "infiniband_exporter/analysis/verdict/reach.h"
#include "infiniband_exporter/model/event.h"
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
  // Adds the running jobs that have one of these adapters, as directly hurt.
  void add_jobs_of(const std::vector<Guid>& adapters, std::vector<TouchedJob>& jobs) const;
  std::vector<TouchedJob> all_running() const;                     // For a fault of the whole subnet.
  std::vector<std::string> ids_hurt_by(const Event& event) const;  // Also of those that have just ended.
  const std::string& remark() const { return remark_; }            // Why some nodes were not found.

  const Time time;

 private:
  Reach reach_;
  std::vector<Entry> entries_;
  std::string remark_;
};

struct JobsState {
  bool are_known() const { return map && !error; }
  std::optional<Doubt> doubt(const state::World& world) const;

  std::shared_ptr<const JobMap> map{};  // Null until Slurm has been asked.
  std::optional<Error> error{};
};

}  // namespace ibx::analysis
