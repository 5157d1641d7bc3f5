#include "infiniband_exporter/app/observer.h"

#include "infiniband_exporter/app/setup.h"

namespace ibx::app {

Duration Observation::age() const {
  const Time now = Clock::now();
  return now - std::min(fabric ? fabric->time + fabric->duration : now, host ? host->time : now);
}

std::optional<std::string> Observation::doubt(const diagnosis::Report& report) const {
  if (host && host->timeouts > 0) return "reads of a local adapter hang";
  const std::optional<Error> error = fabric ? fabric->discovery.error : std::nullopt;
  if (report.ran.empty()) return error ? error->message : "there is nothing to check";
  if (!fabric || (!fabric->topology && error && error->cause == Error::Cause::unavailable)) return std::nullopt;
  if (error) return error->message;
  if (fabric->is_up()) return std::nullopt;
  if (fabric->error) return fabric->error->message;
  const std::string failed = fabric->describe_failed_devices();
  return failed.empty() ? "no device was read" : failed;
}

Observer::Observer(Config config, const Files& files, std::unique_ptr<host::Host> host)
    : config_(std::move(config)),
      registry_(config_.collectors),
      all_needs_(collectors::Registry::needs_of(*registry_.select())),
      host_(std::move(host)) {
  if (all_needs_.fabric) {
    fabric_ = std::make_unique<fabric::Fabric>(make_backend(config_), config_.cache, files.names, config_.shard);
  }
  latest_.expected = files.expected;
  latest_.options = config_.findings;
  if (config_.mode != Mode::runonce) latest_.history = std::make_shared<const diagnosis::History>();
}

// What `needs` leaves out comes from the latest reading that had it, for as long as one window.
Observation Observer::read(const collectors::Needs& needs, Time deadline) {
  const host::Host::Pending pending = needs.host ? host_->start() : nullptr;
  const auto fabric = needs.fabric ? fabric_->read(needs.plan, deadline) : nullptr;
  const auto host = pending ? pending(deadline) : nullptr;

  const std::scoped_lock lock(mutex_);
  if (fabric && fabric->plan.covers(all_needs_.plan)) latest_.fabric = fabric;
  if (fabric && !(fabric->plan.switches.empty() && fabric->plan.hcas.empty())) latest_counters_ = fabric;
  if (host) latest_.host = host;
  if (latest_.history) {
    auto history = std::make_shared<diagnosis::History>(*latest_.history);
    if (fabric) history->record(*fabric, config_.findings.window);
    if (host) history->record(host, config_.findings.window, config_.cache.forget_after);
    latest_.history = std::move(history);
  }
  Observation observation = latest_;
  const auto if_recent = [&](const auto& reading) {
    return reading && Clock::now() - reading->time < config_.findings.window ? reading : nullptr;
  };
  observation.fabric = fabric ? fabric : if_recent(latest_counters_);
  observation.host = host ? host : if_recent(latest_.host);
  return observation;
}

Result<metrics::Batch> Observer::scrape(const ScrapeRequest& request) {
  const auto selection = registry_.select(request.only, request.except);
  if (!selection) return fail(selection.error());
  const collectors::Needs needs = collectors::Registry::needs_of(*selection);
  const Observation observation = read(needs, request.deadline);
  metrics::Batch batch;
  registry_.collect(
      *selection,
      {needs.fabric ? observation.fabric : nullptr, observation.host, [&] { return observation.diagnose(); }}, batch);
  return batch;
}

Observation Observer::observe(Duration max_age, Time deadline) {
  std::unique_lock lock(mutex_);
  const bool whole = (latest_.fabric || !all_needs_.fabric) && (latest_.host || !all_needs_.host);
  if (whole && latest_.age() < max_age) return latest_;
  lock.unlock();
  return read(all_needs_, deadline);
}

void Observer::use(const Files& files) {
  if (fabric_) fabric_->topology().rename(files.names);
  const std::scoped_lock lock(mutex_);
  latest_.expected = files.expected;
}

}  // namespace ibx::app
