#pragma once

#include <future>
#include <list>

#include "infiniband_exporter/analysis/timeline/record_source.h"
#include "infiniband_exporter/app/event_log.h"
#include "infiniband_exporter/app/fabric_reader.h"
#include "infiniband_exporter/app/source.h"
#include "infiniband_exporter/base/periodic.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/sources/routes/router.h"
#include "infiniband_exporter/state/archive.h"

namespace ibx::app {

struct ScrapeRequest {
  Time deadline;
  std::vector<std::string> only{};    // collect[]
  std::vector<std::string> except{};  // exclude[]
};

// What an observer without a host would watch.
state::Watch watch_for(const Config& config);

// Watches one fabric and this host. It wires the sources to the store, and the store to the state directory and the
// collectors. Thread-safe.
class Observer {
 public:
  // Starts the first discovery.
  Observer(Config config, const Files& files, std::unique_ptr<host::Host> host, Seams seams = {});

  ~Observer() { is_stopping_ = true; }

  // For the daemon: from now on each source reads at its own cadence.
  void keep_reading();
  // For a process that does not keep reading: one turn of each source that has had none.
  void read_sources_once();
  // Gives a source a turn now, unless it has had one a moment ago.
  void refresh(std::string_view source);
  // For a simulation: does all that the threads would have done by now, and waits for the state directory.
  void run_what_is_due();

  void await_archive() { archive_.flush(); }
  void log_start();

  // Fails only for a request that makes no sense. The batch must not outlive the observer.
  Result<metrics::Batch> scrape(const ScrapeRequest& request);
  metrics::FamilyCache& family_cache() { return family_cache_; }  // For those batches.
  // Reads whatever has not been read for `max_age`. If that takes long and the last readings are recent, the daemon
  // answers with those, and the reading goes on.
  analysis::Snapshot observe(Duration max_age, Time deadline);
  analysis::Snapshot latest() const { return tracker_.latest(); }
  // With `own_fabric_only`, without the events of others that share the state directory.
  analysis::RecordSource past(bool own_fabric_only);
  // Stores a silence or a forget, and follows it at once.
  Result<> change_actions(const state::ActionChange& change);
  // Takes what the archive has read since, such as a command's new silence.
  void fetch_memory(const Topology* discovered = nullptr);
  // Fails with the tools backend.
  Result<sources::Router*> router();
  using Samples = std::pair<std::shared_ptr<const Topology>, std::vector<sources::RawReply>>;
  Result<Samples> sample_replies();

  void use(const Files& files);
  const Clock& clock() const { return seams_.clock; }
  WallTime started_at() const { return clock().wall(started_); }
  void note_head() { has_head_ = true; }  // Another daemon has asked for this one as its member.
  bool has_fabric() const { return all_parts_.fabric; }
  bool is_ready() { return !fabric_ || latest().world->discovery.count > 0 || fabric_->discovery().unconfirmed(); }
  void await_first_discovery(Time deadline);

 private:
  struct RunningSource {
    // Returns the rest until its next turn. It does nothing if the source is being read, or was after `unless_after`.
    Duration take_turn(const Clock& clock, Time unless_after, const Cancelled& cancelled);

    std::string_view name{};
    std::unique_ptr<Source> source{};
    std::mutex mutex{};
    Time read_at = Time::min();
    Time due = Time::min();
  };

  // The first only reads, and leaves the snapshot empty. The second gives those readings to the tracker.
  collectors::Scrape read(const state::Parts& parts, Time deadline, mad::Priority priority = mad::Priority::scrape,
                          const Cancelled& cancelled = {});
  analysis::Snapshot store_readings(const collectors::Scrape& scrape, const FabricReading* supplement = nullptr);
  analysis::Snapshot conclude_run(const collectors::Scrape& scrape);
  std::shared_future<void> read_in_background(const state::Parts& parts, Time deadline);
  Result<> confirm_job(const std::string& id);
  void store_discovery(Result<Topology> discovered, Duration took);
  std::vector<analysis::Tracker::Change> read_alongside(const Topology& topology,
                                                        const std::function<state::PortIds()>& ports);
  void on_update(const state::Memory& memory, const std::vector<Event>& events, std::vector<state::LinkNote> notes);

  const Config config_;
  const Seams seams_;
  const Time started_ = seams_.clock.now();
  std::atomic<bool> has_head_ = false;
  collectors::Registry registry_;
  metrics::FamilyCache family_cache_;
  const state::Parts all_parts_;
  state::Archive archive_;
  std::mutex memory_mutex_;
  bool has_discovered_ = false;
  EventLog event_log_;
  log::Condition unmatched_silences_{"some silences match nothing", "every silence matches something"};
  analysis::Tracker tracker_;
  Wiring wiring_;
  std::list<RunningSource> sources_;
  std::optional<sources::Router> router_;
  // What has threads comes last, so that those end first.
  std::unique_ptr<host::Host> host_;
  std::optional<FabricReader> fabric_;
  std::list<Periodic> threads_;
  std::mutex refresh_mutex_;
  std::atomic<bool> is_stopping_ = false;
  std::shared_future<void> refresh_;
};

}  // namespace ibx::app
