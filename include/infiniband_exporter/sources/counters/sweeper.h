#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/sources/counters/change_watch.h"
#include "infiniband_exporter/sources/counters/poller.h"

namespace ibx::sources {

struct SweepRequest {
  FabricReading start;  // With its topology, agenda and shard.
  Time deadline{};
  mad::Priority priority = mad::Priority::scrape;
  Cancelled cancelled{};
};

// Reads a fabric's counters, one sweep at a time, on a thread of its own. Thread-safe.
class Sweeper {
 public:
  // `on_change` is called when a sweep has shown the topology to be out of date.
  Sweeper(std::unique_ptr<Poller> poller, const Clock& clock, std::function<void(const Changes&)> on_change,
          ChangeWatch watch = {});
  ~Sweeper();

  // Joins the sweep that is running if it covers the plan, and otherwise starts the next. A scrape ends a background
  // sweep instead, whose counters may be older than the scrape. At the deadline the caller gets what has been read so
  // far; the sweep goes on for as long as anyone waits for it.
  std::shared_ptr<const FabricReading> read(SweepRequest request);

 private:
  class Sweep;

  void work();
  void run(Sweep& sweep);

  const std::unique_ptr<Poller> poller_;
  const Clock& clock_;
  const std::function<void(const Changes&)> on_change_;
  ChangeWatch watch_;
  log::Condition failing_{"cannot read the fabric", "the fabric can be read again"};
  log::Condition failing_devices_{"some devices could not be read",
                                  "every device that is still on the fabric can be read"};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Sweep> current_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace ibx::sources
