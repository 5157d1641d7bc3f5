#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/model/reading.h"
#include "infiniband_exporter/sources/discovery/topology_updater.h"

namespace ibx::sources {

// Returns a finished Topology without names.
using Discoverer = std::function<Result<Topology>(const Cancelled&)>;

// Keeps the topology up to date, on a thread of its own. It discovers the whole fabric at once, at the TTL, and with a
// growing pause after a failure, and rests ten times as long as that took. A change that needs a whole discovery waits
// only for the rest after one that another change had asked for. In between it looks at the ports that sweeps and its
// own scans report. Thread-safe.
class Discovery {
 public:
  using Publish = std::function<void(Result<Topology>, Duration took)>;
  enum class Wait : std::uint8_t { needless, done, still_running };

  struct Setup {
    Discoverer discover;
    // Given the ports that changed. Without it, every change takes a whole discovery.
    std::function<TopologyUpdater::Outcome(const std::set<PortId>&, const Cancelled&)> update{};
    // Returns the ports that have changed unnoticed. It needs `update`.
    std::function<std::set<PortId>(const Cancelled&)> scan{};
    Duration ttl{};  // With 0 there is a discovery for every await(), and no other.
    std::shared_ptr<const Topology>
        stored{};  // From before a restart. It spares the first discovery, if a sweep confirms it.
    Publish publish{};
    bool has_thread = true;  // Without one, the work is done in await() and in run_due_turns().
  };

  Discovery(Setup setup, const Clock& clock);
  ~Discovery();

  // Waits until the first discovery has been published; with a TTL of 0, a new one.
  Wait await(Time deadline, const Cancelled& cancelled = {});

  // Call after each sweep.
  void refresh(const Changes& changes);

  // The stored topology, until it is confirmed or a discovery has begun.
  std::shared_ptr<const Topology> unconfirmed();
  // The stored topology is then published in the background, and the second call waits for that.
  void confirm();
  void await_confirmed();
  // For a simulation, whose clock no thread can wait on.
  void run_due_turns();

 private:
  enum class Turn : std::uint8_t { stop, discover, update, scan, adopt };

  Turn next_turn(bool waits);
  void run_turns(bool waits);
  void discover();
  void update();
  void scan();
  void adopt();
  void end_turn(Duration pause, Duration rest);
  Duration pause_after(const Result<Topology>& result);

  Setup setup_;
  const Clock& clock_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t published_ = 0;
  bool running_;
  bool is_confirmed_ = false;
  bool is_owed_ = false;  // A change was seen that only a whole discovery settles.
  Time due_;
  Time rested_at_{};
  Time rested_for_a_change_at_{};
  bool runs_for_a_change_ = false;
  std::set<PortId> changed_ports_;
  Time update_due_ = Time::max();
  Time update_rested_at_{};
  Time scan_due_ = Time::max();
  Time scan_rested_at_{};
  unsigned scans_left_ = 0;  // Until the next sweep. One follows each update, to see its new links become active.
  Duration pause_before_another_look_{};
  unsigned failures_in_a_row_ = 0;
  unsigned incomplete_in_a_row_ = 0;
  std::atomic<bool> stopping_ = false;
  log::Condition failing_{"cannot discover the fabric", "discovery works again"};
  std::thread thread_;
};

}  // namespace ibx::sources
