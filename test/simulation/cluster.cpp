#include "simulation/cluster.h"

#include <filesystem>

#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/verdict.h"
#include "infiniband_exporter/sources/counters/native_poller.h"

namespace ibx::simulation {
namespace {

constexpr Duration kTimeBetweenBounces = 150s;

app::Config parse_flags(std::vector<std::string> arguments) {
  arguments.insert(arguments.end(),
                   {"--collector.disable-defaults", "--collector.switch", "--collector.sm", "--collector.findings",
                    "--collector.cable", "--collector.slurm", "--web.disable-exporter-metrics",
                    "--ibnetdiscover.node-name-map=", "--perfquery.timeout=1h"});
  app::Config config = app::parse_command_line(arguments).value();
  config.state_patience = 1h;  // A busy machine must not look like a disk that hangs.
  return config;
}

}  // namespace

std::string nodes_of_job(unsigned job) { return fmt::format("node[{}-{}]", job, job + 1); }

Cluster::Cluster(unsigned seed, std::string state_directory) : model(seed), directory(std::move(state_directory)) {
  static const std::array configs{parse_flags({}), parse_flags({"--collector.hca"})};
  config = configs[seed % 3 == 0 ? 1 : 0];
  config.state_directory = directory;
  std::filesystem::remove_all(directory);
  set_disk(Disk::healthy);
  start_exporter();
}

Cluster::~Cluster() {
  stop_exporter(/*is_killed=*/true);
  std::filesystem::remove_all(directory);
}

app::Seams Cluster::seams() {
  const auto backend = [this](const app::Config& flags) {
    auto service = std::make_shared<mad::Service>(transports_to(model), sources::limits_for(flags.backend));
    return sources::Backend{[this](const Cancelled& /*cancelled*/) { return model.discover(); },
                            std::make_unique<sources::NativePoller>(service, flags.backend.device_timeout), service,
                            [](const LocalPort& /*stored*/) { return true; }};
  };
  const auto running_jobs = [this](const sources::SlurmOptions& /*options*/,
                                   const Cancelled& /*cancelled*/) -> Result<std::vector<Job>> {
    if (slurm_fails) return fail("squeue cannot reach its controller");
    std::vector<Job> jobs;
    for (unsigned job = 1; job <= kJobs; ++job) jobs.push_back({std::to_string(job), "user", nodes_of_job(job)});
    return jobs;
  };
  return {clock, backend, running_jobs, /*is_stepped=*/true};
}

void Cluster::start_exporter() {
  exporter = app::Exporter::create(config, seams()).value();
  routes_ = std::make_unique<app::Routes>(config, *exporter);
  exporter->main().log_start();
}

void Cluster::stop_exporter(bool is_killed) {
  if (is_killed) simulation::set_disk(Disk::busy);  // So that it writes nothing on its way out.
  routes_.reset();
  exporter.reset();
  simulation::set_disk(disk);
  seen = stored;
}

void Cluster::set_disk(Disk state) { simulation::set_disk(disk = state); }

void Cluster::pass(Duration duration) {
  for (Cable& cable : model.cables) {
    if (!model.is_up(cable)) continue;
    if (cable.is_noisy) model.nodes[cable.ends[0].node].counters[cable.ends[0].port].errors += duration / 1s;
    if (cable.flaps) model.bounce(cable, (elapsed + duration) / kTimeBetweenBounces - elapsed / kTimeBetweenBounces);
  }
  elapsed += duration;
  clock.advance(duration);
}

void Cluster::forget_sightings(const std::function<bool(Fault)>& matches) {
  std::erase_if(seen, matches);
  std::erase_if(stored, matches);
}

std::optional<std::string> Cluster::get(const std::string& path, const app::Parameters& parameters) {
  web::Response response = routes_->handle({"GET", path, {parameters.begin(), parameters.end()}});
  if (response.status != 200) return std::nullopt;
  response.stream([&](std::string_view piece) { return !response.text.append(piece).empty(); });
  return std::move(response.text);
}

int Cluster::run_check() {
  static const app::Config flags = parse_flags({"check", "--interval=0"});
  app::Config command = flags;
  command.state_directory = directory;
  const auto own = app::Exporter::create(command, seams()).value();
  own->main().observe(Duration::zero(), Time::max());
  own->main().read_sources_once();
  const analysis::Situation situation = own->main().latest();
  return app::exit_code_of(
      api::Json::parse(api::findings_json(situation, analysis::Judge(situation).judge(), clock.now())));
}

}  // namespace ibx::simulation
