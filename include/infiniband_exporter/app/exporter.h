#pragma once

#include <memory>

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/fabric/fabric.h"
#include "infiniband_exporter/host/host.h"

namespace ibx::app {

struct ScrapeRequest {
  Time deadline;
  std::vector<std::string> only{};    // collect[]
  std::vector<std::string> except{};  // exclude[]
};

// Connects the sources of readings to the collectors. Thread-safe.
class Exporter {
 public:
  // Reads the files that the flags name, and starts the first discovery.
  static Result<std::unique_ptr<Exporter>> create(Config config);

  // Fails only for a request that makes no sense.
  Result<metrics::Batch> scrape(const ScrapeRequest& request);

  bool is_ready();

  // Reads the name map again. A bad file leaves the old names.
  void reload();

 private:
  Exporter(Config config, const fabric::NameMap& names, std::unique_ptr<host::Host> host);

  const Config config_;
  collectors::Registry registry_;
  std::unique_ptr<host::Host> host_;
  std::unique_ptr<fabric::Fabric> fabric_;  // Null without a fabric collector.
};

}  // namespace ibx::app
