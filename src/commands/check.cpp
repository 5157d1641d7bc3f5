#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/verdict.h"

namespace ibx::app {

namespace {

// A daemon that does not watch Slurm is told the job's nodes.
Result<std::string> ask_for_findings(const Config& config, Answers& answers) {
  auto json = answers.text_of("/api/v1/findings", config.parameters);
  if (json || json.error().message.find("--collector.slurm") == std::string::npos) return json;
  const auto jobs = sources::running_jobs(config.slurm, {});
  if (!jobs) return fail("the daemon has no --collector.slurm, and here {}", jobs.error().message);
  const auto job = std::ranges::find(*jobs, config.parameters.at("job"), &Job::id);
  if (job == jobs->end()) return fail("no job {} is running", config.parameters.at("job"));
  return answers.text_of("/api/v1/findings", {{"nodes", job->nodes}});
}

}  // namespace

Result<int> run_check(const Config& config) {
  const WallTime started = system_clock().wall(system_clock().now());
  const auto render = [&](const api::Json& report) {
    return config.format == Format::line ? report_as_line(report) : report_as_text(report, started, config.verbose);
  };
  auto answers = Answers::open(config);
  if (!answers) return fail(answers.error());
  answers->read();
  return print(config, ask_for_findings(config, *answers),
               {render, [](const api::Json& report) { return static_cast<int>(status_of(report)); }});
}

}  // namespace ibx::app
