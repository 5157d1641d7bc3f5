#include "infiniband_exporter/base/subprocess.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/fleet.h"
#include "infiniband_exporter/commands/remote.h"
#include "infiniband_exporter/commands/terminal.h"
#include "infiniband_exporter/commands/verdict.h"

namespace ibx::app {
namespace {

using api::Json;

constexpr const char* kFindingsRoute = "/api/v1/findings";

bool knows_jobs(const Remote& remote) {
  const Json about = Json::parse(fetch(remote, "/api/v1/exporter").value_or(""), nullptr, /*allow_exceptions=*/false);
  return !about.contains(Json::json_pointer("/flags/collector.slurm")) || about["flags"]["collector.slurm"] != "false";
}

// A daemon that does not watch Slurm is told the job's nodes.
Result<std::string> ask_daemon(const Config& config, const Remote& remote) {
  const std::string id(trim(config.parameters.at("job")));
  const std::string& nodes = config.parameters.at("nodes");
  if (id.empty() || knows_jobs(remote)) return fetch(remote, kFindingsRoute, {{"job", id}, {"nodes", nodes}});
  const auto jobs = sources::running_jobs(config.slurm, {});
  if (!jobs) return fail("the daemon has no --collector.slurm, and here {}", jobs.error().message);
  const auto job = std::ranges::find_if(*jobs, [&](const Job& any) { return any.has_id(id); });
  if (job == jobs->end()) return fail(Error{sources::describe_missing_job(id)});
  if (job->nodes.empty()) return fail("job {} has no nodes", id);
  return fetch(remote, kFindingsRoute, {{"nodes", nodes.empty() ? job->nodes : nodes + "," + job->nodes}});
}

std::string render_verdict(const Config& config, const Json& report, WallTime started) {
  const bool is_verbose = !config.parameters.at("verbose").empty();
  if (config.format == Format::hostlist) {
    return fleet_as_hostlist(
        config.urls.size() > 1 ? report : Json{{"hosts", Json::array({as_fleet_member(report, config.remote.url)})}});
  }
  if (config.urls.size() <= 1)
    return config.format == Format::line ? report_as_line(report) : report_as_text(report, started, is_verbose);
  const Json& hosts = report.at("hosts");
  if (config.format == Format::line)
    return report_as_line(
        *std::ranges::find_if(hosts, [&](const Json& host) { return status_of(host) == status_of(report); }));
  std::string text = fleet_as_text(report);
  if (!is_verbose) return text;
  for (const Json& host : hosts)
    text += fmt::format("\n{}\n{}", painted("1", text_at(host, "url")), report_as_text(host, started, is_verbose));
  return text;
}

Result<int> run_check(const Config& config) {
  const WallTime started = system_clock().wall(system_clock().now());
  const View view{[&](const Json& report) { return render_verdict(config, report, started); }, exit_code_of};
  if (config.urls.empty()) return ask_and_print(config, kFindingsRoute, view);
  if (config.urls.size() == 1) return print(config, ask_daemon(config, config.remote), view);
  // Slurm is asked once, and not for each daemon.
  Config settled = config;
  if (std::string& id = settled.parameters.at("job"); !id.empty()) {
    std::string& nodes = settled.parameters.at("nodes");
    for (const Job& job : sources::running_jobs(config.slurm, {}).value_or(std::vector<Job>())) {
      if (!job.has_id(trim(id)) || job.nodes.empty()) continue;
      nodes += (nodes.empty() ? "" : ",") + job.nodes;
      id.clear();
    }
  }
  Result<int> status = print(config, api::dump(ask_fleet(settled, ask_daemon)), view);
  if (fleet_has_stragglers()) std::_Exit(status.value_or(static_cast<int>(analysis::Status::unknown)));
  return status;
}

}  // namespace

CommandSpec check_command() {
  return {.name = "check",
          .summary = "Say what is wrong; exit 0 fine, 1 warning, 2 critical, 3 unknown",
          .examples =
              "  infiniband_exporter check                           the whole fabric, and this host\n"
              "  infiniband_exporter check --no-collector.switch     this host alone; it sends no MAD\n"
              "  infiniband_exporter check --no-collector.switch --interval=0 --format=line --findings.expect-ports=8\n"
              "  infiniband_exporter check --job=4711                only what can hurt that job\n"
              "  infiniband_exporter check --url=http://head:9315    what a daemon knows, without waiting\n"
              "  infiniband_exporter check --url='http://gpu[001-500]:9315' --format=hostlist\n",
          .audience = kReading | kAsking,
          .flags = {kJobFlag,
                    kIntervalFlag,
                    {"nodes", "PLACES", "Only what can hurt these hosts", false},
                    {"verbose", "", "Also list the checks that were skipped, and each daemon's own answer"}},
          .formats = {Format::json, Format::line, Format::hostlist},
          .interval = 5s,
          .exits_with_status = true,
          .takes_several_urls = true,
          .prepare =
              [](Config& config, CommandSpec::Collectors& given, bool /*is_native*/) {
                if (!config.parameters.at("job").empty()) given["slurm"] = true;
              },
          .run = run_check};
}

}  // namespace ibx::app
