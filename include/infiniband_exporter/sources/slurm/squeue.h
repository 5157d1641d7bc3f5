#pragma once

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

// Lines of `ID|USER|NODES|NAME`. A name can hold line ends, and so pass for further jobs; if the text starts with
// `mark`, only lines that do are jobs.
Result<std::vector<Job>> parse_squeue(std::string_view text, std::string_view mark);

}  // namespace ibx::sources
