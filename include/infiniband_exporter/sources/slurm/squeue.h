#pragma once

#include <map>
#include <optional>
#include <vector>

#include "infiniband_exporter/base/time.h"
#include "infiniband_exporter/model/job.h"

namespace ibx::sources {

struct SlurmOptions {
  std::string squeue = "squeue";
  Duration timeout = 10s;
  Duration interval = 1min;
};

Result<std::vector<Job>> running_jobs(const SlurmOptions& options, const Cancelled& cancelled);

struct PastJob {
  std::string nodes{};
  std::optional<WallTime> started_at{};
  std::optional<WallTime> ended_at{};  // None while it runs.
};
// From squeue, which forgets a job some minutes after its end, or else from the sacct beside it.
Result<PastJob> find_job(const SlurmOptions& options, const std::string& id);
// The nodes' names by their NodeAddr, from the sinfo beside squeue. Empty if that fails.
std::map<std::string, std::string> nodes_by_address(const SlurmOptions& options);
// The running jobs' numbers. Empty before Slurm 26.05, and if squeue fails.
std::map<std::string, std::string> jobs_by_sluid(const SlurmOptions& options);
// The nodes of all partitions, from sinfo.
Result<std::vector<std::string>> list_nodes(const SlurmOptions& options);

// Lines of `ID|USER|NODES|NAME`. The id may be followed by a space, and the one that squeue shows. A name can hold line
// ends, and so pass for further jobs; if the text starts with `mark`, only lines that do are jobs.
Result<std::vector<Job>> parse_squeue(std::string_view text, std::string_view mark);

// Why running_jobs() may lack a job that was asked for.
std::string describe_missing_job(std::string_view id);

}  // namespace ibx::sources
