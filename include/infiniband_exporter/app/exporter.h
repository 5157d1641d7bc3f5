#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "infiniband_exporter/app/observer.h"
#include "infiniband_exporter/mad/local_port.h"

namespace ibx::app {

// The observer that the flags describe, and one for each further local port that a scrape has asked for. Thread-safe.
class Exporter {
 public:
  // Reads the files that the flags name.
  static Result<std::unique_ptr<Exporter>> create(Config config, const Seams& seams = {});

  const Config& config() const { return config_; }
  Observer& main() { return *main_; }

  // For /metrics?device=...&port=...; either may be empty. Only this host's InfiniBand ports are accepted.
  Result<std::shared_ptr<Observer>> observer_at(const std::string& device, const std::string& port, Time deadline);

  bool is_ready();

  // Reads the operator's files again. A bad file changes nothing.
  void reload(const Config& config);

 private:
  Exporter() = default;
  std::optional<LocalPort> main_port();
  bool may_become_main_port(const mad::LocalCandidate& port) const;

  Config config_;
  std::unique_ptr<Clock> dump_clock_;
  std::shared_ptr<Observer> main_;
  std::mutex mutex_;
  Files others_files_;
  std::map<std::pair<std::string, unsigned>, std::shared_ptr<Observer>> others_;
};

}  // namespace ibx::app
