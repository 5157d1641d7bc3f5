#include "infiniband_exporter/collectors/registry.h"

#include <algorithm>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/version.h"

namespace ibx::collectors {

#define COLLECTOR(function) Spec function();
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
const auto& kBuildInfo = catalogue.gauge("infiniband_exporter_build_info", {"compiler", "revision", "version"},
                                         "The build of the exporter. Always 1.");
const auto& kUp =
    catalogue.gauge("infiniband_up", {}, "1 if the fabric could be read. Absent without a fabric collector.");
const auto& kTopologyAge =
    catalogue.gauge("infiniband_exporter_topology_age_seconds", {}, "Time since the last discovery that succeeded.");
const auto& kDiscoveries = catalogue.counter("infiniband_exporter_discoveries_total", {},
                                             "Discoveries of the fabric, failed ones included. Not in runonce.");

}  // namespace

const std::vector<Spec>& all_specs() {
#define COLLECTOR(function) function(),
  static const std::vector<Spec> specs{
#include "list.inc"
  };
#undef COLLECTOR
  return specs;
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
                            (spec.enabled == Default::with_fabric && !split && fabric);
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

Needs Registry::needs_of(const Selection& selection) {
  Needs needs;
  for (const Entry* entry : selection) entry->collector->declare(needs);
  return needs;
}

void Registry::collect(const Selection& selection, const Readings& readings, metrics::Batch& batch) const {
  batch.add(kBuildInfo, {kCompiler, kRevision, kVersion}, 1);
  if (readings.fabric) add_fabric_status(*readings.fabric, batch);
  for (const Entry* entry : selection) {
    const Time started = Clock::now();
    Health health;
    try {
      health = entry->collector->collect(readings, batch);
    } catch (const std::exception& exception) {
      health = {.errors = 1};
      log::error("a collector failed", {{"collector", std::string(entry->name)}, {"err", exception.what()}});
    }
    health.reading_time += Clock::now() - started;
    add_health(entry->name, health, batch);
  }
}

void Registry::add_health(std::string_view name, const Health& health, metrics::Batch& batch) const {
  const std::string label = settings_.label(name);
  batch.add(kErrors, {label}, health.errors);
  batch.add(kTimeouts, {label}, health.timeouts);
  batch.add(kDuration, {label}, to_seconds(health.reading_time));
  if (settings_.runonce) batch.add(kLastExecution, {label}, static_cast<std::uint64_t>(unix_seconds()));
}

void Registry::add_fabric_status(const fabric::FabricReading& reading, metrics::Batch& batch) const {
  const fabric::DiscoveryStatus& status = reading.discovery;
  const bool timed_out = status.error && status.error->cause == Error::Cause::timed_out;
  const bool incomplete = reading.topology && reading.topology->silent_peer_count() > 0;
  const bool failed = (status.error && !timed_out) || incomplete;
  add_health("ibnetdiscover", {failed ? 1U : 0U, timed_out ? 1U : 0U, status.duration}, batch);
  batch.add(kUp, {}, reading.is_up());
  if (!settings_.runonce) batch.add(kDiscoveries, {}, status.count);
  if (reading.topology) batch.add(kTopologyAge, {}, to_seconds(Clock::now() - reading.topology->discovered_at));
}

}  // namespace ibx::collectors
