#pragma once

#include <future>
#include <map>

#include "infiniband_exporter/collectors/collector.h"

namespace ibx::collectors {

const std::vector<Spec>& all_specs();

// Of a collector, or of one of its options, such as "switch.fec". Null for any other name.
const Spec* find_spec(std::string_view name);
std::vector<std::string> names_of_collectors(About about);

// Applies the defaults to the --[no-]collector.* flags that were given, keyed as in Settings::enabled.
std::set<std::string, std::less<>> resolve_enabled(const std::map<std::string, bool>& given, bool disable_defaults);

// The enabled collectors. It holds no series: every scrape yields fresh samples, so what vanishes is gone.
class Registry {
 public:
  struct Entry {
    std::string_view name;
    std::unique_ptr<Collector> collector;
  };
  using Selection = std::vector<const Entry*>;

  explicit Registry(Settings settings, const std::vector<Spec>& specs = all_specs());

  // As collect[] and exclude[] ask; both empty selects all.
  Result<Selection> select(const std::vector<std::string>& only = {},
                           const std::vector<std::string>& except = {}) const;
  static state::Parts needs_of(const Selection& selection);

  // Adds each collector's samples and health. One that throws costs only its own samples.
  void collect(const Selection& selection, const Scrape& scrape, metrics::Batch& batch) const;
  // The same, for a scrape whose snapshot is still being worked out. The collectors that need it run while the batch
  // is written, so the registry must live until then.
  void collect(const Selection& selection, Scrape scrape, std::shared_future<analysis::Snapshot> snapshot,
               metrics::Batch& batch) const;

 private:
  void run(const Entry& entry, const Scrape& scrape, metrics::Batch& batch) const;
  void add_health(std::string_view name, const Health& health, metrics::Batch& batch,
                  const std::shared_ptr<const unsigned>& failures = {}) const;
  void add_fabric_status(const FabricReading& reading, metrics::Batch& batch) const;

  Settings settings_;
  std::vector<Entry> entries_;
};

// The series that the registry adds by itself.
const metrics::Catalogue& common_catalogue();

}  // namespace ibx::collectors
