#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/model/topology.h"

namespace ibx::sources {

// Returns a finished Topology without names.
using Discoverer = std::function<Result<Topology>(const Cancelled&)>;

// Discovers the fabric on a thread of its own: at once, at the TTL, on request, and with a growing pause after a
// failure. Between two discoveries it rests for at least ten times as long as the last one took. Thread-safe.
class Discovery {
 public:
  using Publish = std::function<void(Result<Topology>, Duration took)>;

  enum class Wait : std::uint8_t { needless, done, still_running };

  // With a TTL of 0 there is a discovery for every await(), and no other.
  Discovery(Discoverer discover, Duration ttl, const Clock& clock, Publish publish);
  ~Discovery();

  // Waits until the first discovery has been published; with a TTL of 0, a new one.
  Wait await(Time deadline, const Cancelled& cancelled = {});

  void refresh_in(Duration delay);

 private:
  void work();
  bool wait_for_turn();
  Duration pause_after(const Result<Topology>& result);

  const Discoverer discover_;
  const Duration ttl_;
  const Clock& clock_;
  const Publish publish_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t published_ = 0;
  bool running_ = true;
  Time due_ = Time::max();
  Time rested_at_{};
  unsigned failures_in_a_row_ = 0;
  unsigned incomplete_in_a_row_ = 0;
  std::atomic<bool> stopping_ = false;
  log::Condition failing_{"cannot discover the fabric", "discovery works again"};
  std::thread thread_;
};

}  // namespace ibx::sources
