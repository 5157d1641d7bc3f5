#include "infiniband_exporter/app/exporter.h"

#include "infiniband_exporter/app/setup.h"

namespace ibx::app {

Result<std::unique_ptr<Exporter>> Exporter::create(Config config) {
  const auto m_key = load_m_key(config);
  if (!m_key) return fail(m_key.error());
  config.backend.m_key = *m_key;
  const auto names = load_name_map(config);
  if (!names) return fail(names.error());
  auto host = host::Host::create(config.host);
  if (!host) return fail(host.error());
  return std::unique_ptr<Exporter>(new Exporter(std::move(config), *names, std::move(*host)));
}

Exporter::Exporter(Config config, const fabric::NameMap& names, std::unique_ptr<host::Host> host)
    : config_(std::move(config)), registry_(config_.collectors), host_(std::move(host)) {
  if (collectors::Registry::needs_of(*registry_.select()).fabric) {
    fabric_ = std::make_unique<fabric::Fabric>(make_backend(config_), config_.cache, names, config_.shard);
  }
}

Result<metrics::Batch> Exporter::scrape(const ScrapeRequest& request) {
  const auto selection = registry_.select(request.only, request.except);
  if (!selection) return fail(selection.error());
  const collectors::Needs needs = collectors::Registry::needs_of(*selection);
  collectors::Readings readings;
  const host::Host::Pending host = needs.host ? host_->start() : nullptr;
  if (needs.fabric) readings.fabric = fabric_->read(needs.plan, request.deadline);
  if (host) readings.host = host(request.deadline);
  metrics::Batch batch;
  registry_.collect(*selection, readings, batch);
  return batch;
}

bool Exporter::is_ready() { return !fabric_ || fabric_->topology().peek().status.count > 0; }

void Exporter::reload() {
  const auto names = load_name_map(config_);
  if (!names) {
    log::error("keeping the old node names", {{"err", names.error().message}});
    return;
  }
  if (fabric_) fabric_->topology().rename(*names);
  log::info("reloaded", {{"names", std::to_string(names->names.size())}});
}

}  // namespace ibx::app
