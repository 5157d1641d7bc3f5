#include "infiniband_exporter/sources/slurm/squeue.h"

#include <algorithm>
#include <random>

#include "infiniband_exporter/base/calendar.h"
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
    std::string_view ids = fields.empty() ? "" : fields[0];
    const std::string_view id = next_word(ids);
    if (!is_job || fields.size() < 4 || !parse_decimal(id)) {
      if (jobs.empty() && !trim(line).empty())
        return fail("squeue printed \"{}\", which is no job", valid_utf8(line.substr(0, kLongestText)));
      continue;
    }
    const auto nodes = formats::expand_hostlist(fields[2]);
    if (!nodes) return fail("the nodes of job {}: {}", id, nodes.error().message);
    if ((node_count += nodes->size()) > kMostNodes)
      return fail("the jobs have more than {} nodes together", kMostNodes);
    const std::string_view name = line.substr(fields[3].data() - line.data());
    jobs.push_back({std::string(id), valid_utf8(fields[1].substr(0, kLongestText)), valid_utf8(fields[2]),
                    valid_utf8(name.substr(0, kLongestText)), valid_utf8(trim(ids).substr(0, kLongestText))});
  }
  return jobs;
}

// A user's own defaults for these tools, such as SQUEUE_USERS, would hide jobs and nodes.
static std::vector<std::string_view> users_defaults() { return {"SQUEUE_", "SINFO_", "SACCT_"}; }

std::string describe_missing_job(std::string_view id) {
  return fmt::format(
      "no job {} is running, or Slurm's PrivateData=jobs hides it from this user; for one that has ended, try events "
      "--job={}",
      id, id);
}

Result<std::vector<Job>> running_jobs(const SlurmOptions& options, const Cancelled& cancelled) {
  std::random_device chance;
  const std::string mark = fmt::format("{:08x}{:08x}:", chance(), chance());
  const CommandOutput output =
      run_command({.argv = {options.squeue, "-h", "-a", "-t", "R", "-o", mark + "%A %i|%u|%N|%j"},
                   .hidden_variables = users_defaults(),
                   .timeout = options.timeout,
                   .output_limit = 16 * kMebibyte,
                   .cancelled = cancelled});
  if (output.error) return fail(*output.error);
  return parse_squeue(output.out, mark);
}

static CommandOutput run_beside_squeue(const SlurmOptions& options, std::string_view tool,
                                       std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), tool == "squeue"
                                          ? options.squeue
                                          : options.squeue.substr(0, options.squeue.rfind('/') + 1).append(tool));
  return run_command({.argv = std::move(arguments),
                      .environment = {"SLURM_TIME_FORMAT=standard"},
                      .hidden_variables = users_defaults(),
                      .timeout = options.timeout,
                      .output_limit = 16 * kMebibyte});
}

Result<PastJob> find_job(const SlurmOptions& options, const std::string& id) {
  if (id.empty() || id.find_first_not_of("0123456789_+") != std::string::npos)
    return fail("\"{}\" is not the id of a job", id);
  const WallTime now = system_clock().wall(system_clock().now());
  for (const bool is_recent : {true, false}) {
    const CommandOutput output =
        is_recent ? run_beside_squeue(options, "squeue", {"-h", "-a", "-t", "all", "-o", "%A|%i|%N|%S|%e"})
                  : run_beside_squeue(options, "sacct", {"-nXPj", id, "-o", "JobIDRaw,JobID,NodeList,Start,End"});
    for (const std::string_view line : split_lines(output.out)) {
      const auto fields = split(line, '|');
      if (fields.size() != 5 || (fields[0] != id && fields[1] != id)) continue;
      // For a job that runs, squeue gives the time at which it will be stopped.
      const auto past_time = [&](std::string_view text) {
        const auto time = parse_moment(text, now);
        return time && *time <= now ? std::optional(*time) : std::nullopt;
      };
      return PastJob{valid_utf8(fields[2]), past_time(fields[3]), past_time(fields[4])};
    }
  }
  return fail("neither squeue nor sacct knows job {}", id);
}

std::map<std::string, std::string> nodes_by_address(const SlurmOptions& options) {
  std::map<std::string, std::string> nodes;
  const CommandOutput output = run_beside_squeue(options, "sinfo", {"-h", "-a", "-N", "-o", "%o|%N"});
  for (const std::string_view line : split_lines(output.out)) {
    const auto fields = split(line, '|');
    if (fields.size() != 2) continue;
    const auto [entry, is_new] = nodes.emplace(fields[0], valid_utf8(fields[1]));
    if (!is_new && entry->second != fields[1]) entry->second.clear();  // An address of several nodes names none.
  }
  std::erase_if(nodes, [](const auto& entry) { return entry.second.empty(); });
  return nodes;
}

std::map<std::string, std::string> jobs_by_sluid(const SlurmOptions& options) {
  std::map<std::string, std::string> jobs;
  const CommandOutput output =
      run_beside_squeue(options, "squeue", {"-h", "-a", "-t", "R,CG", "-O", "JobID:24,Sluid:24"});
  for (std::string_view line : split_lines(output.out)) {
    const std::string_view id = next_word(line);
    if (parse_decimal(id)) jobs.emplace(next_word(line), id);
  }
  return jobs;
}

Result<std::vector<std::string>> list_nodes(const SlurmOptions& options) {
  const CommandOutput output = run_beside_squeue(options, "sinfo", {"-h", "-a", "-o", "%N"});
  if (output.error) return fail(*output.error);
  std::string lists = output.out;
  std::ranges::replace(lists, '\n', ',');
  return formats::expand_hostlist(lists);
}

}  // namespace ibx::sources
