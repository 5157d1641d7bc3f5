#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/fabric/backend.h"
#include "infiniband_exporter/fabric/change_watch.h"
#include "infiniband_exporter/fabric/topology_cache.h"

namespace ibx::fabric {

// One fabric as seen from one local port. It runs one sweep at a time, on a thread of its own. Thread-safe.
class Fabric {
 public:
  Fabric(Backend backend, CacheOptions cache, NameMap names, Shard shard);
  ~Fabric();

  // Joins the sweep that is running if it covers the plan, and otherwise starts the next. At the deadline the
  // caller gets what has been read so far; the sweep goes on for as long as anyone waits for it.
  std::shared_ptr<const FabricReading> read(const Plan& plan, Time deadline);

  TopologyCache& topology() { return cache_; }

 private:
  class Sweep;

  void work();
  void run(Sweep& sweep);

  std::unique_ptr<Poller> poller_;
  TopologyCache cache_;
  const Shard shard_;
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

}  // namespace ibx::fabric
