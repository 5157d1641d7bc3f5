#include "infiniband_exporter/app/observer.h"

#include "infiniband_exporter/analysis/checks/consolidate.h"
#include "infiniband_exporter/analysis/cluster/placement.h"
#include "infiniband_exporter/app/about.h"
#include "infiniband_exporter/app/remote.h"
#include "infiniband_exporter/base/embedded.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::app {
namespace {

// A saved topology has nothing that a sweep could read.
state::Parts readable(const Config& config, state::Parts parts) {
  if (config.dump && !config.dump->info.has_counters) parts.agenda.switches = parts.agenda.hcas = {};
  return parts;
}

// What the collectors export, and what the diagnosis needs besides.
state::Parts parts_to_read(const Config& config, state::Parts parts, bool has_host) {
  parts.host = parts.host && has_host;
  if (config.interests[Subject::adapter_counters] == Interest::by_default) {
    parts.agenda.hcas_are_unexported = true;
    parts.agenda.hcas.add(Group::base);
  }
  return parts;
}

state::Watch watch_of(const Config& config, const state::Parts& parts) {
  const bool is_daemon = config.mode == Mode::daemon;
  Interests interests = config.interests;
  if (is_daemon || !config.state_directory.empty()) interests[Subject::history] = Interest::by_default;
  if (config.dump) interests[Subject::history] = Interest::unsupported;
  return {.parts = readable(config, parts),
          .shard = config.shard,
          .window = config.window,
          .lifetimes = config.lifetimes,
          .reads_again = !config.dump &&
                         (is_daemon || (config.mode != Mode::runonce && config.check_interval != Duration::zero())),
          .register_sets = config.register_sets.agenda,
          .runs_ibswinfo = config.collectors.has("ibswinfo"),
          .reads_jobs = config.collectors.has("slurm"),
          .resumes = !config.tools && parts.agenda.switches.has(Group::base),
          .is_daemon = is_daemon,
          .repeat_window = config.repeat_window,
          .dump = config.dump ? std::optional(config.dump->info) : std::nullopt,
          .reads_neighbors = config.collectors.has("lldp"),
          .interests = interests,
          .asks_for_fabric = config.asks_for_fabric,
          .shows_stored_findings = config.mode == Mode::command && config.state_directory_is_of_file,
          .adapters_interval = config.findings_interval,
          .partitions_interval = config.intervals.at("partitions"),
          .routes_interval = config.intervals.at("routing")};
}

state::ArchiveOptions archive_options_of(const Config& config, const state::Parts& parts, const host::Host* host) {
  const state::FabricChoice fabric{config.shard, config.backend.device, config.backend.port};
  return {.directory = config.state_directory,
          .retention = config.state_retention,
          .fabric = parts.fabric ? std::optional(fabric) : std::nullopt,
          .host = parts.host ? std::optional(state::HostChoice{state::own_host_name(), host->node_guid_reader()})
                             : std::nullopt,
          .writer = config.state_writer,
          .is_daemon = config.mode == Mode::daemon,
          .timeout = config.state_timeout};
}

// Its members can be named at once, get their memory, and are doubts until they have answered.
std::shared_ptr<const state::Cluster> unasked_cluster(const Config& config) {
  std::vector<analysis::MemberReply> unasked;
  std::set<std::string_view> urls;
  for (const std::string& url : config.cluster_urls) {
    if (urls.insert(url).second) unasked.push_back({url, authority_of(url), fail("")});
  }
  return std::make_shared<const state::Cluster>(
      analysis::place_members(std::move(unasked), {}, analysis::Trust::own_host).cluster);
}

bool never() { return false; }

constexpr Duration kLongestWaitOfARoute = 1s;
constexpr Duration kRestAfterAFailure = 10s;

}  // namespace

state::Watch watch_for(const Config& config) {
  const collectors::Registry registry(config.collectors);
  return watch_of(config,
                  parts_to_read(config, collectors::Registry::needs_of(*registry.select()), /*has_host=*/false));
}

Duration Observer::RunningSource::take_turn(const Clock& clock, Time unless_after, const Cancelled& cancelled) {
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock || read_at > unless_after) return kShortestRest;
  Duration rest = kRestAfterAFailure;
  survive("a source", [&] { rest = source->read(cancelled); });
  read_at = clock.now();
  due = read_at + rest;
  return rest;
}

Observer::Observer(Config config, const Files& files, std::unique_ptr<host::Host> host, Seams seams)
    : config_(std::move(config)),
      seams_(std::move(seams)),
      registry_(config_.collectors),
      all_parts_(parts_to_read(config_, collectors::Registry::needs_of(*registry_.select()), host != nullptr)),
      archive_(archive_options_of(config_, all_parts_, host.get()), clock()),
      tracker_(watch_of(config_, all_parts_), config_.findings, clock(), std::bind_front(&Observer::on_update, this)),
      wiring_{config_, seams_, tracker_, nullptr,
              [this](const state::Parts& parts, const Cancelled& cancelled) {
                const auto readings =
                    read(parts, Steady::now() + kLongestDuration, mad::Priority::background, cancelled);
                store_readings(readings);
                return !readings.fabric || readings.fabric->finished || !readings.fabric->topology;
              }},
      host_(std::move(host)) {
  use(files);
  if (!config_.cluster_urls.empty())
    tracker_.update([&](state::Store& store) { store.take(unasked_cluster(config_)); });
  fetch_memory();
  sources::Backend backend = all_parts_.fabric ? seams_.backend(config_) : sources::Backend();
  wiring_.service = backend.service;
  if (backend.service) router_.emplace(backend.service, /*is_paced=*/!seams_.is_stepped);
  for (const SourceSpec& spec : all_sources()) {
    auto source = spec.make(wiring_);
    if (!source) continue;
    sources_.emplace_back().name = spec.name;
    sources_.back().source = std::move(source);
    if (!spec.needed_for_host.empty())
      tracker_.update([&](state::Store& store) { store.expect_source(spec.name, spec.needed_for_host); });
  }
  if (!all_parts_.fabric) return;
  fabric_.emplace(config_, seams_, tracker_, std::move(backend),
                  [this](Result<Topology> topology, Duration took) { store_discovery(std::move(topology), took); });
}

// The first topology that is discovered tells which fabric's memory is the right one.
void Observer::fetch_memory(const Topology* discovered) {
  const std::scoped_lock lock(memory_mutex_);
  if (discovered != nullptr && !std::exchange(has_discovered_, true) && !archive_.confirm_fabric(*discovered))
    tracker_.forget_fabric();
  tracker_.recall(archive_.news());
}

void Observer::on_update(const state::Memory& memory, const std::vector<Event>& events,
                         std::vector<state::LinkNote> notes) {
  // A run that remembers nothing would log every standing finding as new.
  if (config_.mode == Mode::daemon || !config_.state_directory.empty()) event_log_.write(events, clock().now());
  archive_.keep(memory, events, std::move(notes));
  unmatched_silences_.report(join_some(analysis::unmatched_silences(*memory.world)));
  for (RunningSource& running : sources_) {
    running.source->notice(events);
    for (const auto& forgetting : memory.world->transitions.forgotten) running.source->notice_forget(forgetting.places);
  }
}

std::vector<analysis::Tracker::Change> Observer::read_alongside(const Topology& topology,
                                                                const std::function<state::PortIds()>& ports) {
  std::vector<analysis::Tracker::Change> changes;
  for (RunningSource& running : sources_) {
    if (auto change = running.source->read_alongside(topology, ports)) changes.push_back(std::move(change));
  }
  return changes;
}

void Observer::store_discovery(Result<Topology> discovered, Duration took) {
  fetch_memory(discovered ? &*discovered : nullptr);
  std::vector<analysis::Tracker::Change> reasons;
  if (discovered)
    reasons = read_alongside(*discovered, [&] { return state::ports_gone_down(*latest().world, *discovered); });
  tracker_.update([&](state::Store& store) {
    store.take(std::move(discovered), took);
    for (const auto& change : reasons) change(store);
  });
}

collectors::Scrape Observer::read(const state::Parts& parts, Time deadline, mad::Priority priority,
                                  const Cancelled& cancelled) {
  collectors::Scrape scrape;
  host::Host::Pending pending;
  if (parts.host && host_) pending = seams_.read_host ? seams_.read_host() : host_->start();
  if (parts.fabric) scrape.fabric = fabric_->read(readable(config_, parts).agenda, deadline, priority, cancelled);
  if (pending) scrape.host = pending(deadline);
  return scrape;
}

analysis::Snapshot Observer::store_readings(const collectors::Scrape& scrape, const FabricReading* supplement) {
  if (scrape.fabric) fabric_->discovery().await_confirmed();
  fetch_memory();
  std::vector<analysis::Tracker::Change> reasons;
  if (scrape.fabric && scrape.fabric->finished)
    reasons = read_alongside(*scrape.fabric->topology,
                             [&] { return state::ports_gone_down(*latest().world, *scrape.fabric); });
  return tracker_.update([&](state::Store& store) {
    for (const auto& change : reasons) change(store);
    if (scrape.fabric) store.take(*scrape.fabric);
    if (supplement != nullptr) store.take(*supplement);
    if (scrape.host) store.take(*scrape.host);
  });
}

void Observer::keep_reading() {
  if (seams_.is_stepped) return;
  for (RunningSource& running : sources_)
    threads_.emplace_back(
        [this, &running](const Cancelled& cancelled) { return running.take_turn(clock(), Time::max(), cancelled); });
}

void Observer::read_sources_once() {
  for (RunningSource& running : sources_) running.take_turn(clock(), Time::min(), never);
}

void Observer::refresh(std::string_view source) {
  constexpr Duration kMoment = 3s;
  for (RunningSource& running : sources_) {
    if (running.name == source) running.take_turn(clock(), clock().now() - kMoment, never);
  }
}

void Observer::run_what_is_due() {
  archive_.flush();
  if (fabric_) fabric_->discovery().run_due_turns();
  for (RunningSource& running : sources_) {
    if (running.due <= clock().now()) running.take_turn(clock(), Time::max(), never);
  }
  archive_.flush();
  fetch_memory();
}

void Observer::log_start() {
  Event started{clock().wall(clock().now()),
                std::string(event_type::kExporterStarted),
                "",
                {},
                fmt::format("the exporter started, version {}", kVersion)};
  tracker_.update([](state::Store& /*store*/) {}, {std::move(started)});
}

// Runonce reads the adapters while it writes the switches' counters. Its verdict waits for the state directory, since a
// run that cannot be remembered is a doubt.
analysis::Snapshot Observer::conclude_run(const collectors::Scrape& scrape) {
  std::shared_ptr<const FabricReading> adapters;
  if (scrape.fabric && scrape.fabric->topology && !scrape.fabric->agenda.covers(all_parts_.agenda)) {
    const SweepAgenda agenda{.hcas = all_parts_.agenda.hcas, .hcas_are_unexported = true};
    adapters = fabric_->supplement(*scrape.fabric, agenda);
  }
  store_readings(scrape, adapters.get());
  read_sources_once();
  archive_.finish();
  fetch_memory();
  return latest();
}

Result<metrics::Batch> Observer::scrape(const ScrapeRequest& request) {
  const auto selection = registry_.select(request.only, request.except);
  if (!selection) return fail(selection.error());
  // The findings alone ask for nothing, and so get all that the checks need.
  const state::Parts asked = collectors::Registry::needs_of(*selection);
  if (config_.mode == Mode::runonce && latest().world->watch.reads_jobs) {  // So that this run's events name jobs.
    await_first_discovery(request.deadline);
    refresh("slurm");
  }
  if (config_.mode == Mode::runonce) refresh("users");
  collectors::Scrape scrape = read(asked.empty() && !selection->empty() ? all_parts_ : asked, request.deadline);
  scrape.state_is_healthy = archive_.is_healthy();
  if (has_head_ && config_.cluster_urls.empty()) scrape.watched_as = process_id();
  const auto judge = [this, scrape] {
    return config_.mode == Mode::runonce ? conclude_run(scrape) : store_readings(scrape);
  };
  metrics::Batch batch;
  if (asked.fabric && !seams_.is_stepped) {
    // The counters need no diagnosis, so they are sent while it runs.
    registry_.collect(*selection, std::move(scrape), std::async(std::launch::async, judge).share(), batch);
    return batch;
  }
  scrape.snapshot = judge();
  if (!asked.fabric) scrape.fabric.reset();
  registry_.collect(*selection, scrape, batch);
  return batch;
}

// Requests that come meanwhile share it.
std::shared_future<void> Observer::read_in_background(const state::Parts& parts, Time deadline) {
  const std::scoped_lock lock(refresh_mutex_);
  if (refresh_.valid() && refresh_.wait_for(0s) != std::future_status::ready) return refresh_;
  return refresh_ = std::async(std::launch::async, [this, parts, deadline] {
           store_readings(read(parts, deadline, mad::Priority::scrape, [this] { return is_stopping_.load(); }));
         });
}

analysis::Snapshot Observer::observe(Duration max_age, Time deadline) {
  fetch_memory();
  const state::Parts stale =
      max_age == Duration::zero() ? all_parts_ : latest().world->not_read_since(clock().now() - max_age);
  const bool may_answer_early = config_.mode == Mode::daemon && !seams_.is_stepped && max_age != Duration::zero() &&
                                latest().world->not_read_since(clock().now() - config_.window / 2).empty();
  if (!stale.empty() && !may_answer_early) return store_readings(read(stale, deadline));
  if (!stale.empty()) read_in_background(stale, deadline).wait_for(kLongestWaitOfARoute);
  analysis::Snapshot snapshot = latest();
  const auto has_ended = [now = clock().wall(clock().now())](const analysis::SilencedFinding& entry) {
    return entry.rule.has_ended(now);
  };
  return std::ranges::any_of(snapshot.report->silenced, has_ended) ? tracker_.update([](state::Store& /*store*/) {})
                                                                   : snapshot;
}

analysis::RecordSource Observer::past(bool own_fabric_only) {
  return {{latest().world},
          [this, own_fabric_only](const state::EventQuery& query) { return archive_.events(query, own_fabric_only); },
          [this] { return archive_.devices_of_events(); },
          [this](const auto& reader) { return archive_.read(reader); },
          [this](const std::string& id) { return confirm_job(id); }};
}

Result<> Observer::confirm_job(const std::string& id) {
  if (!latest().world->watch.reads_jobs) return fail("jobs are known only with --collector.slurm");
  const auto running = latest().jobs.map;
  if (running && running->find_running(id) != nullptr) return {};
  return sources::find_job(config_.slurm, id).map([](const sources::PastJob& /*job*/) {});
}

Result<> Observer::change_actions(const state::ActionChange& change) {
  return archive_.change_actions(change).map([&] {
    log::info(change.event.summary, {{"event", change.event.type}, {"by", change.event.by}});
    fetch_memory();
  });
}

Result<sources::Router*> Observer::router() {
  if (router_) return &*router_;
  if (config_.dump) return fail(Error::Cause::unavailable, "routes are traced on a live fabric, and not in a dump");
  return fail(Error::Cause::unavailable, "routes are read with the native backend, and with --collector.switch");
}

Result<Observer::Samples> Observer::sample_replies() {
  const auto world = latest().world;
  if (!wiring_.service || !world->fabric_is_current()) return fail("the fabric is not read with MADs of our own");
  auto replies = sources::sample_replies(*wiring_.service, *world->topology);
  if (!replies) return fail(replies.error());
  for (RunningSource& running : sources_) {
    if (const auto added = running.source->add_samples(*world->topology, *replies); !added) return fail(added.error());
  }
  return Samples(world->topology, std::move(*replies));
}

void Observer::use(const Files& files) {
  tracker_.update([&](state::Store& store) { store.use(files); });
}

void Observer::await_first_discovery(Time deadline) {
  if (fabric_ && latest().world->discovery.count == 0) fabric_->discovery().await(deadline);
}

}  // namespace ibx::app
