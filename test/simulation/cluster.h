#pragma once

#include "infiniband_exporter/app/routes.h"
#include "simulation/machine.h"
#include "simulation/own_host.h"
#include "simulation/truth.h"

namespace ibx::simulation {

// What is there besides the model's fabric, and a daemon with default flags that watches Slurm's jobs.
struct Site {
  bool exports_adapters = false;
  bool has_own_host = false;
  bool is_large = false;  // It has a third rail, this host has RoCE ports, and nothing is forgotten.
  bool has_plan = false;
  unsigned shards = 1;
};

// The model with a real daemon on it, and what the properties need to know of their past. Incidents change it.
struct Cluster {
  Cluster(unsigned seed, std::string state_directory, Site chosen = {});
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
  std::optional<std::string> get(const std::string& path, const app::Parameters& parameters = {}, unsigned shard = 1);
  // Each shard does the background work that is due.
  void run_what_is_due();
  // The answer of a `check` that shares the daemon's state directory.
  answers::Json run_check();

  const Site site;
  Model model;
  OwnHost host{model};
  MachineClock clock;
  Duration elapsed{};
  Disk disk = Disk::healthy;
  bool slurm_fails = false;
  decltype(app::Seams::ask_member) ask_member;  // For the config's cluster_urls.

  std::set<Fault> seen;    // They stand, and the exporter has reported them or has had every chance to.
  std::set<Fault> stored;  // Those of them that it could also write down.
  bool has_lost_memory = false;
  bool has_lost_events = false;
  bool has_just_lost_events = false;
  unsigned reboots = 0;

  const std::string directory;
  app::Config config;
  std::unique_ptr<app::Exporter> exporter;  // The first shard.

 private:
  app::Seams seams();
  void write_plan() const;

  std::vector<std::unique_ptr<app::Exporter>> other_shards_;
  std::vector<std::unique_ptr<app::Routes>> routes_;  // By shard.
};

// Job n runs on compute host n and the next.
inline constexpr unsigned kJobs = 2;
std::string nodes_of_job(unsigned job);

}  // namespace ibx::simulation
