#pragma once

#include <memory>

#include "infiniband_exporter/metrics/batch.h"

namespace ibx::web {

// The promhttp_* metrics of /metrics, which outlive a scrape and so are kept by prometheus-cpp. Thread-safe.
class HandlerMetrics {
 public:
  HandlerMetrics();
  ~HandlerMetrics();

  // The scrape is in flight for as long as the result, or a copy of it, lives.
  std::shared_ptr<void> begin_scrape();
  void count(int status);
  void collect(metrics::Batch& batch) const;

  static const metrics::Catalogue& catalogue();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ibx::web
