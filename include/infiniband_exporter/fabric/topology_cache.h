#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/fabric/backend.h"
#include "infiniband_exporter/fabric/name_map.h"

namespace ibx::fabric {

struct CacheOptions {
  Duration ttl = 5min;  // 0: a discovery for every get(), and no other.
  Duration forget_after = 24h;
};

// Holds the latest topology, and refreshes it on a thread of its own: at once, at the TTL, on request, and with
// a growing pause after a failure, which keeps the old topology. Between two discoveries it rests for at least
// ten times as long as the last one took. Thread-safe.
class TopologyCache {
 public:
  struct View {
    std::shared_ptr<const Topology> topology;  // Null until a discovery succeeds.
    DiscoveryStatus status;
    bool just_discovered = false;  // The caller waited for it.
  };

  TopologyCache(Discoverer discover, CacheOptions options, NameMap names);
  ~TopologyCache();

  // Waits, up to the deadline, only for the first discovery; with a TTL of 0, for a new one.
  View get(Time deadline);
  View peek() const;

  void refresh_at(Time time);
  void rename(NameMap names);

 private:
  void work();
  bool wait_for_turn();
  void store(Result<Topology> result, Time started);

  const Discoverer discover_;
  const CacheOptions options_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  NameMap names_;
  View view_;
  bool running_ = true;
  Time due_ = Time::max();
  Time rested_at_{};
  unsigned failures_in_a_row_ = 0;
  unsigned incomplete_in_a_row_ = 0;
  std::atomic<bool> stopping_ = false;
  log::Condition failing_{"cannot discover the fabric", "discovery works again"};
  log::Condition silent_peers_{"some links are up, but their far end ignores discovery", "all peers answer discovery"};
  std::thread thread_;
};

}  // namespace ibx::fabric
