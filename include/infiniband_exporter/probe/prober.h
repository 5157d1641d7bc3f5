#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "infiniband_exporter/model/probe.h"
#include "infiniband_exporter/probe/exchange.h"
#include "infiniband_exporter/sources/host/host.h"

namespace ibx::probe {

struct Options {
  std::string listen_address{};  // Empty: no responder.
  std::vector<Network> allowed{};
  Duration timeout = 5s;
};

// As a user or a client gave them. Source and ToS may be empty.
struct ProbeRequest {
  std::string target;
  std::string source{};
  std::string tos{};
};

// Makes probes, a few at a time. With allowed networks, it aims at no other. Thread-safe.
class Prober {
 public:
  static constexpr long kMostAtOnce = 8;

  Prober(Options options, std::string sysfs) : options_(std::move(options)), sysfs_(std::move(sysfs)) {}

  // A probe that fails is an outcome. An error is a request that is refused: `unavailable` if too many are running.
  Result<Outcome> probe(const ProbeRequest& asked, Time deadline);

 private:
  Outcome probe_one(const Destination& destination, Time deadline);
  std::optional<host::Port> read_port(const Outcome& outcome, Time deadline);

  const Options options_;
  const std::string sysfs_;
  const std::shared_ptr<int> ticket_ = std::make_shared<int>();  // Each running probe holds a copy.
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<host::Host>> readers_;  // By device.
};

}  // namespace ibx::probe
