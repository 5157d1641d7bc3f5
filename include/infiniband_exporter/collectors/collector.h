#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "infiniband_exporter/analysis/verdict/snapshot.h"
#include "infiniband_exporter/metrics/batch.h"

namespace ibx::collectors {

// A scrape exports only counters that it read itself. Whatever a collector declared is there, even if reading it
// failed.
struct Scrape {
  std::shared_ptr<const FabricReading> fabric{};
  std::shared_ptr<const host::HostReading> host{};
  analysis::Snapshot snapshot{};  // With those readings in it.
  std::optional<bool> state_is_healthy{};
  std::string watched_as{};  // This process's id, if a head watches it.
};

// Becomes the infiniband_exporter_collect_* series.
struct Health {
  unsigned errors = 0;
  unsigned timeouts = 0;
  Duration reading_time{};
  std::optional<Duration> oldest_reading{};  // Its age, for a collector that reads in the background.
};

// Turns readings into samples. It may be called from several scrapes at once.
class Collector {
 public:
  virtual ~Collector() = default;

  // Adds what it wants read. That is read once, for all collectors of a scrape.
  virtual void declare(state::Parts& needs) const = 0;
  // False promises that collect() leaves Scrape::snapshot alone. Its samples are then sent while the diagnosis runs.
  virtual bool needs_snapshot() const { return true; }
  virtual Health collect(const Scrape& scrape, metrics::Batch& batch) = 0;
};

enum class Profile : std::uint8_t { full, lean };

struct Settings {
  std::set<std::string, std::less<>> enabled;  // Collectors and their options: "switch", "switch.base-metrics".
  bool runonce = false;
  Profile profile = Profile::full;

  bool has(std::string_view name) const { return enabled.contains(name); }

  // The value of the `collector` label.
  std::string label(std::string_view name) const { return std::string(name) + (runonce ? "-runonce" : ""); }
};

// Becomes --[no-]collector.COLLECTOR.NAME.
struct Option {
  std::string_view name;
  bool on_by_default = false;
  std::string_view help;
};

enum class Default : std::uint8_t {
  off,
  on,
  unless_split,  // On, except in the textfile half of a split set-up, which would serve its series twice.
  with_fabric,   // The same, but only if `switch` or `hca` is on.
  with_host,     // The same, but only if `host` is on.
};

// What a collector's series are about. The rules for flags that exclude each other follow from it.
enum class About : std::uint8_t {
  fabric,
  this_host,
  cables,  // Those of the fabric, or else this host's own.
  jobs,
  diagnosis,
};

struct Spec {
  std::string_view name;
  std::string_view help;
  About about = About::fabric;
  bool needs_own_mads = false;  // So the tools backend cannot serve it.
  Default enabled = Default::off;
  std::vector<Option> options{};
  const metrics::Catalogue* catalogue = nullptr;
  std::function<std::unique_ptr<Collector>(const Settings&)> make;
};

}  // namespace ibx::collectors
