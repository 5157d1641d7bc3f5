#pragma once

#include <memory>
#include <mutex>

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/fabric/fabric.h"
#include "infiniband_exporter/host/host.h"

namespace ibx::app {

// Readings with all that is needed to judge them. Any of the pointers may be null.
struct Observation {
  std::shared_ptr<const fabric::FabricReading> fabric;
  std::shared_ptr<const host::HostReading> host;
  std::shared_ptr<const fabric::Topology> expected;
  std::shared_ptr<const diagnosis::History> history;
  diagnosis::Options options;

  diagnosis::Report diagnose() const {
    return diagnosis::diagnose({fabric.get(), host.get(), expected.get(), history.get()}, options);
  }
  Duration age() const;

  // Why a report without warnings may not mean that all is well. Having no fabric, or no access to it, is no doubt.
  std::optional<std::string> doubt(const diagnosis::Report& report) const;
};

struct ScrapeRequest {
  Time deadline;
  std::vector<std::string> only{};    // collect[]
  std::vector<std::string> except{};  // exclude[]
};

// The files that the flags name, and that SIGHUP reads again.
struct Files {
  fabric::NameMap names;
  std::shared_ptr<const fabric::Topology> expected;
};

// Watches one fabric and this host: it takes readings, remembers them, and hands them to the collectors. Thread-safe.
class Observer {
 public:
  // Starts the first discovery.
  Observer(Config config, const Files& files, std::unique_ptr<host::Host> host);

  // Fails only for a request that makes no sense.
  Result<metrics::Batch> scrape(const ScrapeRequest& request);

  // The latest full readings; new ones if those are older than `max_age`.
  Observation observe(Duration max_age, Time deadline);

  void use(const Files& files);

  // Null without a fabric collector.
  fabric::TopologyCache* topology() { return fabric_ ? &fabric_->topology() : nullptr; }

 private:
  Observation read(const collectors::Needs& needs, Time deadline);

  const Config config_;
  collectors::Registry registry_;
  const collectors::Needs all_needs_;
  std::unique_ptr<host::Host> host_;
  std::unique_ptr<fabric::Fabric> fabric_;
  std::mutex mutex_;
  Observation latest_;
  std::shared_ptr<const fabric::FabricReading> latest_counters_;  // Also of a scrape that left collectors out.
};

}  // namespace ibx::app
