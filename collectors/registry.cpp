#include "infiniband_exporter/collectors/registry.h"

#include <algorithm>

#include "infiniband_exporter/base/embedded.h"
#include "infiniband_exporter/base/log.h"

namespace ibx::collectors {

#define COLLECTOR(name) \
  namespace of_##name { \
    Spec spec();        \
  }
#include "list.inc"
#undef COLLECTOR

namespace {

metrics::Catalogue catalogue;
const auto& kErrors = catalogue.gauge("infiniband_exporter_collect_errors", {"collector"},
                                      "Devices or sources that gave an error in this collection.");
const auto& kTimeouts = catalogue.gauge("infiniband_exporter_collect_timeouts", {"collector"},
                                        "Devices or sources that ran out of time in this collection.");
const auto& kDuration = catalogue.gauge("infiniband_exporter_collector_duration_seconds", {"collector"},
                                        "How long the collection took; for ibnetdiscover, the latest discovery.");
const auto& kLastExecution = catalogue.gauge("infiniband_exporter_last_execution", {"collector"},
                                             "When the collector ran, in Unix time. Runonce only.");
const auto& kReadingAge = catalogue.gauge("infiniband_exporter_reading_age_seconds", {"collector"},
                                          "The age of the oldest value that a background collector serves.");
const auto& kBuildInfo = catalogue.gauge("infiniband_exporter_build_info", {"compiler", "revision", "version"},
                                         "The build of the exporter. Always 1.");
const auto& kUp =
    catalogue.gauge("infiniband_up", {}, "1 if the fabric could be read. Absent without a fabric collector.");
const auto& kTopologyAge = catalogue.gauge("infiniband_exporter_topology_age_seconds", {},
                                           "Time since the last whole discovery that succeeded.");
const auto& kDiscoveries =
    catalogue.counter("infiniband_exporter_discoveries_total", {},
                      "Discoveries of the fabric or of some ports, failed ones included. Not in runonce.");
const auto& kDumpTime = catalogue.gauge("infiniband_exporter_dump_timestamp_seconds", {"file"},
                                        "When the dump was taken that all series come from. Only with --fabric.dump.");
const auto& kStateHealthy = catalogue.gauge(
    "infiniband_exporter_state_healthy", {},
    "1 if the state directory can be written; at 0 a restart would forget. Only with one, and not in runonce.");

}  // namespace

const std::vector<Spec>& all_specs() {
#define COLLECTOR(name) of_##name::spec(),
  static const std::vector<Spec> specs{
#include "list.inc"
  };
#undef COLLECTOR
  return specs;
}

const Spec* find_spec(std::string_view name) {
  const auto found = std::ranges::find(all_specs(), name.substr(0, name.find('.')), &Spec::name);
  return found != all_specs().end() ? &*found : nullptr;
}

std::vector<std::string> names_of_collectors(About about) {
  std::vector<std::string> names;
  for (const Spec& spec : all_specs()) {
    if (spec.about == about) names.emplace_back(spec.name);
  }
  return names;
}

const metrics::Catalogue& common_catalogue() { return catalogue; }

std::set<std::string, std::less<>> resolve_enabled(const std::map<std::string, bool>& given, bool disable_defaults) {
  const auto chosen = [&](const std::string& name, bool fallback) {
    const auto flag = given.find(name);
    return flag != given.end() ? flag->second : fallback;
  };
  const bool split = !chosen("switch.base-metrics", true);
  const bool fabric = chosen("switch", !disable_defaults) || chosen("hca", false);
  std::set<std::string, std::less<>> enabled;
  for (const Spec& spec : all_specs()) {
    const bool by_default = spec.enabled == Default::on || (spec.enabled == Default::unless_split && !split) ||
                            (spec.enabled == Default::with_fabric && !split && fabric) ||
                            (spec.enabled == Default::with_host && !split && chosen("host", true));
    if (!chosen(std::string(spec.name), by_default && !disable_defaults)) continue;
    enabled.emplace(spec.name);
    for (const Option& option : spec.options) {
      const std::string name = fmt::format("{}.{}", spec.name, option.name);
      if (chosen(name, option.on_by_default)) enabled.insert(name);
    }
  }
  return enabled;
}

Registry::Registry(Settings settings, const std::vector<Spec>& specs) : settings_(std::move(settings)) {
  for (const Spec& spec : specs) {
    if (settings_.has(spec.name)) entries_.push_back({spec.name, spec.make(settings_)});
  }
}

Result<Registry::Selection> Registry::select(const std::vector<std::string>& only,
                                             const std::vector<std::string>& except) const {
  if (!only.empty() && !except.empty()) return fail("collect[] and exclude[] cannot be combined");
  const std::vector<std::string>& named = only.empty() ? except : only;
  for (const std::string& name : named) {
    if (std::ranges::count(all_specs(), name, &Spec::name) == 0) return fail("there is no collector \"{}\"", name);
    if (!only.empty() && !settings_.has(name)) return fail("the collector \"{}\" is not enabled", name);
  }
  Selection selection;
  for (const Entry& entry : entries_) {
    if ((std::ranges::count(named, entry.name) > 0) != only.empty()) selection.push_back(&entry);
  }
  return selection;
}

state::Parts Registry::needs_of(const Selection& selection) {
  state::Parts needs;
  for (const Entry* entry : selection) entry->collector->declare(needs);
  return needs;
}

void Registry::collect(const Selection& selection, const Scrape& scrape, metrics::Batch& batch) const {
  batch.add(kBuildInfo, {kCompiler, kRevision, kVersion}, 1);
  if (const auto& dump = scrape.snapshot.world->watch.dump)
    batch.add(kDumpTime, {dump->file}, to_seconds(dump->taken_at.time_since_epoch()));
  if (scrape.fabric) add_fabric_status(*scrape.fabric, batch);
  if (!settings_.runonce) batch.add(kStateHealthy, {}, scrape.state_is_healthy);
  for (const Entry* entry : selection) run(*entry, scrape, batch);
  batch.write_last(kErrors);
}

void Registry::collect(const Selection& selection, Scrape scrape, std::shared_future<analysis::Snapshot> snapshot,
                       metrics::Batch& batch) const {
  Selection later;

  for (const Entry* entry : selection) {
    if (entry->collector->needs_snapshot()) {
      later.push_back(entry);
    } else {
      run(*entry, scrape, batch);
    }
  }
  batch.write_last(kErrors);
  batch.continue_with([this, later, scrape = std::move(scrape), snapshot = std::move(snapshot)](metrics::Batch& rest) {
    Scrape whole = scrape;
    whole.snapshot = snapshot.get();
    collect(later, whole, rest);
  });
}

void Registry::run(const Entry& entry, const Scrape& scrape, metrics::Batch& batch) const {
  // A collector can also fail later, while its streamed samples are written.
  const auto failures = std::make_shared<unsigned>(0);
  const auto fail_alone = [failures, name = entry.name](const std::exception& exception) {
    if ((*failures)++ == 0)
      log::error("a collector failed", {{"collector", std::string(name)}, {"err", exception.what()}});
  };
  batch.on_failure(fail_alone);
  const Time started = Steady::now();
  // Not an assignment within the try: GCC 12 drops the first value of what a call that throws would overwrite.
  Health health = [&]() -> Health {
    try {
      return entry.collector->collect(scrape, batch);
    } catch (const std::exception& exception) {
      fail_alone(exception);
      return {};
    }
  }();
  health.reading_time += Steady::now() - started;
  add_health(entry.name, health, batch, failures);
  batch.on_failure({});
}

void Registry::add_health(std::string_view name, const Health& health, metrics::Batch& batch,
                          const std::shared_ptr<const unsigned>& failures) const {
  const std::string label = settings_.label(name);
  batch.stream(kErrors, [label, errors = health.errors, failures](metrics::TextWriter& writer) {
    writer.sample({label}, errors + (failures && *failures > 0 ? 1 : 0));
  });
  batch.add(kTimeouts, {label}, health.timeouts);
  batch.add(kDuration, {label}, to_seconds(health.reading_time));
  if (health.oldest_reading) batch.add(kReadingAge, {label}, to_seconds(*health.oldest_reading));
  if (settings_.runonce) batch.add(kLastExecution, {label}, static_cast<std::uint64_t>(unix_seconds()));
}

void Registry::add_fabric_status(const FabricReading& reading, metrics::Batch& batch) const {
  const DiscoveryStatus& status = reading.discovery;
  const bool timed_out = status.error && status.error->cause == Error::Cause::timed_out;
  const bool incomplete = reading.topology && reading.topology->silent_peer_count() > 0;
  const bool failed = (status.error && !timed_out) || incomplete;
  add_health("ibnetdiscover", {failed ? 1U : 0U, timed_out ? 1U : 0U, status.duration}, batch);
  batch.add(kUp, {}, reading.is_up());
  if (!settings_.runonce) batch.add(kDiscoveries, {}, status.count);
  if (reading.topology)
    batch.add(kTopologyAge, {}, to_seconds(reading.time + reading.duration - reading.topology->discovered_at));
}

}  // namespace ibx::collectors
