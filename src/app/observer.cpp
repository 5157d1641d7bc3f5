#include "infiniband_exporter/app/observer.h"

#include "infiniband_exporter/analysis/digest.h"
#include "infiniband_exporter/app/resumption.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/falls.h"
#include "infiniband_exporter/version.h"

namespace ibx::app {
namespace {

state::Watch watch_of(const Config& config, const state::Parts& parts) {
  const bool reads_again =
      config.mode == Mode::daemon || (config.mode != Mode::runonce && config.check_interval != Duration::zero());
  return {parts,
          config.shard,
          config.window,
          config.forget_after,
          reads_again,
          config.surveys.plan,
          config.collectors.has("ibswinfo"),
          config.collectors.has("slurm"),
          !config.tools && parts.plan.switches.has(Group::base)};
}

// Processes share a memory of the fabric if they name the same local port and shard.
state::Scopes scopes_of(const Config& config, const state::Parts& parts) {
  std::string fabric = "fabric";
  if (!config.backend.device.empty()) fabric += "-" + config.backend.device;
  if (config.backend.port != 0) fabric += fmt::format("-port{}", config.backend.port);
  if (config.shard.count > 1) fabric += fmt::format("-shard{}of{}", config.shard.number, config.shard.count);
  std::ranges::replace(fabric, '/', '_');
  return {parts.fabric ? fabric : "", parts.host ? "host" : ""};
}

}  // namespace

Observer::Observer(Config config, const Files& files, std::unique_ptr<host::Host> host, const Clock& clock,
                   const BackendFactory& backend)
    : config_(std::move(config)),
      clock_(clock),
      registry_(config_.collectors),
      all_parts_(collectors::Registry::needs_of(*registry_.select())),
      archive_({config_.state_directory, config_.state_retention, scopes_of(config_, all_parts_)}, clock),
      tracker_(watch_of(config_, all_parts_), config_.findings, clock, archive_.recall(),
               [this](const state::Memory& memory, const std::vector<Event>& events) { tell(memory, events); }),
      host_(std::move(host)) {
  use(files);
  if (!all_parts_.fabric) return;
  auto [discover, poller, service, adopt_port] = backend(config_);
  service_ = std::move(service);
  if (service_) router_.emplace(service_);
  if (service_ && !config_.surveys.plan.empty()) surveyor_.emplace(config_.surveys, config_.shard, service_, clock);
  sources::Discovery::Setup setup{.discover = std::move(discover), .ttl = config_.discovery_ttl};
  setup.publish = [this](Result<Topology> topology, Duration took) { take(std::move(topology), took); };
  if (service_) {
    setup.update = [this, updater = sources::Updater(service_)](const std::set<PortId>& ports,
                                                                const Cancelled& cancelled) mutable {
      const std::shared_ptr<const Topology> known = latest().world->topology;
      return updater.update(*known, ports, cancelled);
    };
  }
  const auto world = latest().world;
  const bool resumes =
      adopt_port && can_resume(*world, clock.now() - config_.discovery_ttl) && adopt_port(world->topology->local_port);
  if (resumes) setup.stored = world->topology;
  discovery_.emplace(std::move(setup), clock);
  sweeper_.emplace(
      std::move(poller), clock, [this](const Changes& changes) { discovery_->refresh(changes); }, watch_since(*world));
  if (!config_.collectors.has("ibswinfo")) return;
  ibswinfo_.emplace(config_.ibswinfo, clock, [this](Guid guid, SwitchHardware hardware) {
    tracker_.update([&](state::Store& store) { store.take(guid, std::move(hardware)); });
  });
}

void Observer::tell(const state::Memory& memory, const std::vector<Event>& events) {
  // A run that remembers nothing would tell of every standing finding as new.
  if (config_.mode == Mode::daemon || !config_.state_directory.empty()) event_log_.write(events, Steady::now());
  archive_.keep(memory, events);
  unmatched_silences_.report(join_some(analysis::unmatched_silences(*memory.world)));
  for (const Event& event : events) {
    const Place& place = event.place;
    if (!surveyor_ || config_.mode != Mode::daemon || !event.type.starts_with("link_") || place.is_local()) continue;
    surveyor_->hurry({place.guid, place.port.value_or(0)});
    surveyor_->hurry({place.peer_guid, place.peer_port.value_or(0)});
  }
}

// The reasons come first, so that the events of the falls have them.
void Observer::take(Result<Topology> discovered, Duration took) {
  std::vector<RegisterReading> falls;
  if (surveyor_ && discovered)
    falls = surveyor_->read_falls(*discovered, state::fallen_ports(*latest().world, *discovered));
  tracker_.update([&](state::Store& store) {
    store.take(std::move(discovered), took);
    store.take_falls(falls);
  });
}

void Observer::read_registers(const Cancelled& cancelled) {
  auto world = latest().world;
  if (!world->fabric_is_current() || world->sweep_error) return;
  const std::shared_ptr<const Topology> topology = world->topology;
  const std::shared_ptr<const Departures> departures = world->departures;
  world.reset();
  surveyor_->read_what_is_due(*topology, *departures, cancelled, [this](std::vector<RegisterReading> readings) {
    tracker_.update([&](state::Store& store) { store.take(std::move(readings)); });
  });
}

void Observer::read_jobs(Duration max_age, const Cancelled& cancelled) {
  const std::unique_lock lock(jobs_mutex_, std::try_to_lock);
  if (!lock || !config_.collectors.has("slurm") || jobs_asked_at_ > Steady::now() - max_age) return;
  auto jobs = sources::running_jobs(config_.slurm, cancelled);
  jobs_asked_at_ = Steady::now();
  if (cancelled()) return;
  failing_jobs_.report(jobs ? "" : jobs.error().message);
  tracker_.take(std::move(jobs));
}

void Observer::refresh_jobs() {
  read_jobs(3s, [] { return false; });
}

Result<sources::Router*> Observer::router() {
  if (router_) return &*router_;
  return fail(Error::Cause::unavailable, "routes are read with the native backend, and with --collector.switch");
}

void Observer::read_background_sources() {
  const auto never = [] { return false; };
  read_jobs(kLongestDuration, never);
  if (surveyor_) read_registers(never);
  if (ibswinfo_) read_hardware(never);
}

void Observer::keep_reading() {
  constexpr Duration kShortestRest = 200ms;
  if (config_.collectors.has("slurm")) {
    job_reader_.emplace([=, this](const Cancelled& cancelled) {
      if (has_fabric() && latest().world->discovery.count == 0) return kShortestRest;  // Their hosts would be unknown.
      read_jobs(Duration::zero(), cancelled);
      return config_.slurm.interval;
    });
  }
  if (surveyor_) {
    register_reader_.emplace([=, this](const Cancelled& cancelled) {
      read_registers(cancelled);
      return kShortestRest;
    });
  }
  if (config_.findings_interval != Duration::zero() && !all_parts_.empty()) {
    reader_.emplace([this](const Cancelled& cancelled) { return read_what_is_due(cancelled); });
  }
  if (ibswinfo_) {
    hardware_reader_.emplace([=, this](const Cancelled& cancelled) {
      return read_hardware(cancelled) ? std::max(config_.ibswinfo.refresh_interval, kShortestRest) : kShortestRest;
    });
  }
}

void Observer::tell_start() {
  Event started{clock_.wall(clock_.now()),
                std::string(event_type::kExporterStarted),
                "",
                {},
                fmt::format("the exporter started, version {}", kVersion)};
  tracker_.update([](state::Store& /*store*/) {}, {std::move(started)});
}

Duration Observer::read_what_is_due(const Cancelled& cancelled) {
  // A little late, so that a scrape at the same interval comes first.
  const Duration interval = config_.findings_interval + config_.findings_interval / 20;
  if (!latest().world->not_read_since(clock_.now() - interval).empty()) {
    // With what would be due soon, which would otherwise miss its turn during the rest.
    const state::Parts due = latest().world->not_read_since(clock_.now() - interval / 2);
    read(due, Steady::now() + kLongestDuration, mad::Priority::background, cancelled);
    return config_.findings_interval;
  }
  return latest().world->oldest_reading().value_or(clock_.now()) + interval - clock_.now();
}

// False if there is no fabric to read.
bool Observer::read_hardware(const Cancelled& cancelled) {
  std::shared_ptr<const Topology> topology;
  if (const auto world = latest().world; world->fabric_is_current()) topology = world->topology;
  if (topology) ibswinfo_->read(*topology, config_.shard, cancelled);
  return topology != nullptr;
}

// The first sweep after a restart is also the check of the stored topology. Null if a discovery must come first.
std::shared_ptr<const FabricReading> Observer::resume(sources::SweepRequest request) {
  FabricReading& start = request.start;
  start.topology = discovery_->unconfirmed();
  if (!start.topology || !start.plan.switches.has(Group::base)) return nullptr;
  start.departures = latest().world->departures;
  start.plan = start.plan.fitted_to(*start.topology);
  const Time deadline = request.deadline;
  const bool may_give_way = request.priority == mad::Priority::background;
  auto reading = sweeper_->read(std::move(request));
  if (!reading->finished && may_give_way) return reading;  // The scrape that took its place does the check.
  if (!reading->finished || reading->shows_change || reading->error) return nullptr;
  discovery_->confirm();
  discovery_->await(deadline);
  return reading;
}

std::shared_ptr<const FabricReading> Observer::read_fabric(const Plan& plan, Time deadline, mad::Priority priority,
                                                           const Cancelled& cancelled) {
  using Wait = sources::Discovery::Wait;
  FabricReading start;
  start.plan = plan;
  start.shard = config_.shard;
  if (auto resumed = resume({start, deadline, priority, cancelled})) return resumed;
  const Wait wait = discovery_->await(deadline, cancelled);
  start.topology_is_new = wait == Wait::done;
  auto world = latest().world;
  start.discovery = world->discovery;
  if (!world->topology_is_remembered) {
    start.topology = world->topology;
    start.departures = world->departures;
  }
  world.reset();  // The sweep takes long, and the world is large.
  if (start.topology) start.plan = plan.fitted_to(*start.topology);
  if (wait == Wait::still_running) start.discovery.error = Error{"discovery is still running", Error::Cause::timed_out};
  return sweeper_->read({std::move(start), deadline, priority, cancelled});
}

collectors::Scrape Observer::read(const state::Parts& parts, Time deadline, mad::Priority priority,
                                  const Cancelled& cancelled) {
  collectors::Scrape scrape;
  const host::Host::Pending pending = parts.host ? host_->start() : nullptr;
  if (parts.fabric) scrape.fabric = read_fabric(parts.plan, deadline, priority, cancelled);
  if (pending) scrape.host = pending(deadline);
  std::vector<RegisterReading> falls;
  if (surveyor_ && scrape.fabric && scrape.fabric->finished)
    falls = surveyor_->read_falls(*scrape.fabric->topology, state::fallen_ports(*latest().world, *scrape.fabric));
  scrape.situation = tracker_.update([&](state::Store& store) {
    store.take_falls(falls);
    if (scrape.fabric) store.take(*scrape.fabric);
    if (scrape.host) store.take(*scrape.host);
  });
  return scrape;
}

Result<metrics::Batch> Observer::scrape(const ScrapeRequest& request) {
  const auto selection = registry_.select(request.only, request.except);
  if (!selection) return fail(selection.error());
  // The findings alone ask for nothing, and so get all that the checks need.
  const state::Parts asked = collectors::Registry::needs_of(*selection);
  if (config_.mode == Mode::runonce && config_.collectors.has("slurm")) {  // So that this run's events name jobs.
    await_first_discovery(request.deadline);
    refresh_jobs();
  }
  collectors::Scrape scrape = read(asked.empty() && !selection->empty() ? all_parts_ : asked, request.deadline);
  if (!asked.fabric) scrape.fabric.reset();
  if (config_.mode == Mode::runonce) {
    read_background_sources();
    scrape.situation = latest();
  }
  scrape.state_is_healthy = archive_.is_healthy();
  metrics::Batch batch;
  registry_.collect(*selection, scrape, batch);
  return batch;
}

analysis::Situation Observer::observe(Duration max_age, Time deadline) {
  const state::Parts stale =
      max_age == Duration::zero() ? all_parts_ : latest().world->not_read_since(clock_.now() - max_age);
  if (!stale.empty()) return read(stale, deadline).situation;
  analysis::Situation situation = latest();
  const auto has_ended = [now = clock_.wall(clock_.now())](const auto& entry) { return entry.second.has_ended(now); };
  return std::ranges::any_of(situation.report->silenced, has_ended) ? tracker_.update([](state::Store& /*store*/) {})
                                                                    : situation;
}

api::EventSource Observer::events(bool own_fabric_only) {
  const auto events = [this, own_fabric_only](state::EventQuery query) {
    if (own_fabric_only) query.scope = scopes_of(config_, all_parts_).fabric;
    return archive_.events(query);
  };
  return {events, [this] { return state::known_devices(*latest().world); },
          [this] { return archive_.devices_of_events(); }};
}

Result<Observer::Samples> Observer::sample_replies() {
  const auto world = latest().world;
  if (!service_ || !world->fabric_is_current()) return fail("the fabric is not read with MADs of our own");
  auto replies = sources::sample_replies(*service_, *world->topology);
  const auto sampled = replies && surveyor_ ? surveyor_->add_samples(*world->topology, *replies) : Result<>();
  if (!replies || !sampled) return fail(replies ? sampled.error() : replies.error());
  return Samples(world->topology, std::move(*replies));
}

void Observer::use(const Files& files) {
  tracker_.update([&](state::Store& store) { store.use(files); });
}

void Observer::await_first_discovery(Time deadline) {
  if (discovery_ && latest().world->discovery.count == 0) discovery_->await(deadline);
}

}  // namespace ibx::app
