#include "infiniband_exporter/sources/slurm/squeue.h"

#include <random>

#include "infiniband_exporter/base/subprocess.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::sources {

Result<std::vector<Job>> parse_squeue(std::string_view text, std::string_view mark) {
  constexpr std::size_t kLongestText = 256;
  constexpr std::size_t kMostNodes = 1'000'000;
  const bool is_marked = text.starts_with(mark);
  std::vector<Job> jobs;
  std::size_t node_count = 0;
  for (std::string_view line : split_lines(text)) {
    const bool is_job = !is_marked || consume(line, mark);
    const auto fields = split(line, '|');
    if (!is_job || fields.size() < 4 || !parse_decimal(trim(fields[0]))) {
      if (jobs.empty() && !trim(line).empty())
        return fail("squeue printed \"{}\", which is no job", valid_utf8(line.substr(0, kLongestText)));
      continue;
    }
    const auto nodes = formats::expand_hostlist(fields[2]);
    if (!nodes) return fail("the nodes of job {}: {}", fields[0], nodes.error().message);
    if ((node_count += nodes->size()) > kMostNodes)
      return fail("the jobs have more than {} nodes together", kMostNodes);
    const std::string_view name = line.substr(fields[3].data() - line.data());
    jobs.push_back({std::string(trim(fields[0])), valid_utf8(fields[1].substr(0, kLongestText)), valid_utf8(fields[2]),
                    valid_utf8(name.substr(0, kLongestText))});
  }
  return jobs;
}

Result<std::vector<Job>> running_jobs(const SlurmOptions& options, const Cancelled& cancelled) {
  std::random_device chance;
  const std::string mark = fmt::format("{:08x}{:08x}:", chance(), chance());
  const CommandOutput output = run_command({.argv = {options.squeue, "-h", "-a", "-t", "R", "-o", mark + "%A|%u|%N|%j"},
                                            .timeout = options.timeout,
                                            .output_limit = 16 * kMebibyte,
                                            .cancelled = cancelled});
  if (output.error) return fail(*output.error);
  return parse_squeue(output.out, mark);
}

}  // namespace ibx::sources
