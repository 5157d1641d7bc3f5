#pragma once

#include <memory>

#include "infiniband_exporter/analysis/tracker.h"
#include "infiniband_exporter/api/events.h"
#include "infiniband_exporter/app/event_log.h"
#include "infiniband_exporter/app/inputs.h"
#include "infiniband_exporter/base/periodic.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/sources/counters/samples.h"
#include "infiniband_exporter/sources/counters/sweeper.h"
#include "infiniband_exporter/sources/host/host.h"
#include "infiniband_exporter/sources/routes/router.h"
#include "infiniband_exporter/state/archive.h"

namespace ibx::app {

struct ScrapeRequest {
  Time deadline;
  std::vector<std::string> only{};    // collect[]
  std::vector<std::string> except{};  // exclude[]
};

// Watches one fabric and this host: it wires the sources to the store, and the store to the state directory and the
// collectors. Thread-safe.
class Observer {
 public:
  using BackendFactory = std::function<sources::Backend(const Config&)>;

  // Starts the first discovery.
  Observer(Config config, const Files& files, std::unique_ptr<host::Host> host, const Clock& clock = system_clock(),
           const BackendFactory& backend = make_backend);

  // For the daemon: from now on the sources also read at their own cadence.
  void keep_reading();

  void tell_start();

  // Fails only for a request that makes no sense.
  Result<metrics::Batch> scrape(const ScrapeRequest& request);

  // Reads whatever has not been read for `max_age`.
  analysis::Situation observe(Duration max_age, Time deadline);

  // For a process that does not keep reading: one round of what a daemon reads in the background.
  void read_background_sources();

  analysis::Situation latest() const { return tracker_.latest(); }

  // With `own_fabric_only`, without the events of others that share the state directory.
  api::EventSource events(bool own_fabric_only);

  // Asks Slurm now, unless that was done a moment ago.
  void refresh_jobs();

  // Fails with the tools backend.
  Result<sources::Router*> router();

  using Samples = std::pair<std::shared_ptr<const Topology>, std::vector<sources::RawReply>>;
  Result<Samples> sample_replies();

  void use(const Files& files);

  bool has_fabric() const { return all_parts_.fabric; }
  bool is_ready() { return !discovery_ || latest().world->discovery.count > 0 || discovery_->unconfirmed(); }
  void await_first_discovery(Time deadline);

 private:
  collectors::Scrape read(const state::Parts& parts, Time deadline, mad::Priority priority = mad::Priority::scrape,
                          const Cancelled& cancelled = {});
  std::shared_ptr<const FabricReading> resume(sources::SweepRequest request);
  std::shared_ptr<const FabricReading> read_fabric(const Plan& plan, Time deadline, mad::Priority priority,
                                                   const Cancelled& cancelled);
  Duration read_what_is_due(const Cancelled& cancelled);
  bool read_hardware(const Cancelled& cancelled);
  void read_registers(const Cancelled& cancelled);
  void read_jobs(Duration max_age, const Cancelled& cancelled);
  void take(Result<Topology> discovered, Duration took);
  void tell(const state::Memory& memory, const std::vector<Event>& events);

  const Config config_;
  const Clock& clock_;
  collectors::Registry registry_;
  const state::Parts all_parts_;
  state::Archive archive_;
  EventLog event_log_;
  std::optional<sources::Surveyor> surveyor_;  // It has no thread, and the tracker calls it.
  log::Condition unmatched_silences_{"some silences match nothing", "every silence matches something"};
  log::Condition failing_jobs_{"cannot read the running jobs", "the running jobs can be read again"};
  analysis::Tracker tracker_;

  // The sources come last, so that their threads end first.
  std::unique_ptr<host::Host> host_;
  std::shared_ptr<mad::Service> service_;
  std::optional<sources::Discovery> discovery_;
  std::optional<sources::Sweeper> sweeper_;
  std::optional<sources::Ibswinfo> ibswinfo_;
  std::optional<sources::Router> router_;
  std::mutex jobs_mutex_;
  Time jobs_asked_at_ = Time::min();
  std::optional<Periodic> job_reader_;
  std::optional<Periodic> reader_;
  std::optional<Periodic> register_reader_;
  std::optional<Periodic> hardware_reader_;
};

}  // namespace ibx::app
