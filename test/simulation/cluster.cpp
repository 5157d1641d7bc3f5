#include "simulation/cluster.h"

#include <filesystem>
#include <fstream>

#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/sources/counters/native_poller.h"

namespace ibx::simulation {
namespace {

app::Config parse_flags(const Site& site, std::vector<std::string> arguments) {
  arguments.insert(arguments.end(), {"--collector.slurm", "--web.disable-exporter-metrics", "--no-collector.kernel-log",
                                     "--ibnetdiscover.node-name-map=", "--perfquery.timeout=1h"});
  if (site.exports_adapters) arguments.emplace_back("--collector.hca");
  if (!site.has_own_host) arguments.insert(arguments.end(), {"--no-collector.host", "--no-collector.roce"});
  if (site.is_large)
    arguments.insert(arguments.end(), {"--collector.lldp", "--findings.expect-ports=3", "--fabric.forget-after=8760h"});
  app::Config config = app::parse_command_line(arguments).value();
  config.state_timeout = 1h;  // A busy machine must not look like a disk that hangs.
  return config;
}

}  // namespace

std::string nodes_of_job(unsigned job) { return fmt::format("node[{}-{}]", job, job + 1); }

Cluster::Cluster(unsigned seed, std::string state_directory, Site chosen)
    : site(chosen), model(seed), directory(std::move(state_directory)), config(parse_flags(site, {})) {
  if (site.is_large) {
    model.add_third_rail();
    host.add_ethernet();
  }
  config.state_directory = directory;
  config.shard.count = site.shards;
  if (site.has_plan) {
    config.expected_topology_path = directory + ".csv";
    write_plan();
  }
  std::filesystem::remove_all(directory);
  set_disk(Disk::healthy);
  start_exporter();
}

Cluster::~Cluster() {
  stop_exporter(/*is_killed=*/true);
  std::filesystem::remove_all(directory);
  std::filesystem::remove(directory + ".csv");
}

void Cluster::write_plan() const {
  std::ofstream plan(config.expected_topology_path);
  plan << "from,from_port,to,to_port\n";
  for (const Cable& cable : model.cables) {
    const auto& [near, far] = cable.ends;
    plan << fmt::format("{},{},{},{}\n", model.nodes[near.node].name, near.port, model.nodes[far.node].name, far.port);
  }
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
  const auto read_host = [this]() -> host::Host::Pending {
    return [reading = host.read(clock)](Time /*deadline*/) { return reading; };
  };
  return {clock, backend, running_jobs, read_host, [this] { return host.neighbors; }, /*is_stepped=*/true, ask_member};
}

void Cluster::start_exporter() {
  exporter = app::Exporter::create(config, seams()).value();
  routes_.push_back(std::make_unique<app::Routes>(config, *exporter, app::all_queries()));
  exporter->main().log_start();
  for (unsigned number = 2; number <= site.shards; ++number) {
    app::Config other = parse_flags({}, {"--fabric.forget-after=8760h"});
    std::tie(other.state_directory, other.expected_topology_path) = std::tie(directory, config.expected_topology_path);
    other.shard = {number, site.shards};
    app::Exporter& shard = *other_shards_.emplace_back(app::Exporter::create(other, seams()).value());
    routes_.push_back(std::make_unique<app::Routes>(shard.config(), shard, app::all_queries()));
  }
}

void Cluster::stop_exporter(bool is_killed) {
  if (is_killed) simulation::set_disk(Disk::busy);  // So that it writes nothing on its way out.
  routes_.clear();
  other_shards_.clear();
  exporter.reset();
  simulation::set_disk(disk);
  seen = stored;
}

void Cluster::set_disk(Disk state) { simulation::set_disk(disk = state); }

void Cluster::pass(Duration duration) {
  model.pass(duration);
  host.pass(duration);
  elapsed += duration;
  clock.advance(duration);
}

void Cluster::forget_sightings(const std::function<bool(Fault)>& matches) {
  std::erase_if(seen, matches);
  std::erase_if(stored, matches);
}

std::optional<std::string> Cluster::get(const std::string& path, const app::Parameters& parameters, unsigned shard) {
  web::Response response = routes_.at(shard - 1)->handle({"GET", path, {parameters.begin(), parameters.end()}});
  if (response.status != 200) return std::nullopt;
  response.stream([&](std::string_view piece) { return !response.text.append(piece).empty(); });
  return std::move(response.text);
}

void Cluster::run_what_is_due() {
  exporter->main().run_what_is_due();
  for (const auto& shard : other_shards_) shard->main().run_what_is_due();
}

answers::Json Cluster::run_check() {
  app::Config command = parse_flags(site, {"check", "--interval=0"});
  std::tie(command.state_directory, command.expected_topology_path) =
      std::tie(directory, config.expected_topology_path);
  const auto own = app::Exporter::create(command, seams()).value();
  own->main().observe(Duration::zero(), Time::max());
  own->main().read_sources_once();
  const analysis::Snapshot snapshot = own->main().latest();
  return analysis::answer_of(snapshot, analysis::Judge(snapshot).judge(), clock.now());
}

}  // namespace ibx::simulation
