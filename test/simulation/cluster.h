#pragma once

#include "infiniband_exporter/app/routes.h"
#include "simulation/machine.h"
#include "simulation/truth.h"

namespace ibx::simulation {

// The model with a real daemon on it, and what the properties need to know of their past. Incidents change it.
struct Cluster {
  Cluster(unsigned seed, std::string state_directory);
  Cluster(const Cluster&) = delete;
  ~Cluster();

  void start_exporter();
  void stop_exporter(bool is_killed);
  void set_disk(Disk state);
  // Noisy cables count errors meanwhile, and flapping ones bounce. The exporter does nothing.
  void pass(Duration duration);
  // For an event after which the exporter cannot be expected to connect what it saw with what is there now.
  void forget_sightings(const std::function<bool(Fault)>& matches);

  // The body of a route of the daemon. None if it refuses the request.
  std::optional<std::string> get(const std::string& path, const app::Parameters& parameters = {});
  // The exit code of a `check` that shares the daemon's state directory.
  int run_check();

  Model model;
  MachineClock clock;
  Duration elapsed{};
  Disk disk = Disk::healthy;
  bool slurm_fails = false;

  std::set<Fault> seen;    // The exporter has reported them, and they stand.
  std::set<Fault> stored;  // Those of them that it could also write down.
  bool has_lost_memory = false;
  bool has_lost_events = false;
  bool has_just_lost_events = false;
  unsigned reboots = 0;

  const std::string directory;
  app::Config config;
  std::unique_ptr<app::Exporter> exporter;

 private:
  app::Seams seams();

  std::unique_ptr<app::Routes> routes_;
};

// Job n runs on compute host n and the next.
inline constexpr unsigned kJobs = 2;
std::string nodes_of_job(unsigned job);

}  // namespace ibx::simulation
