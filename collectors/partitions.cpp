#include "infiniband_exporter/collectors/collector.h"

namespace ibx::collectors::of_partitions {
namespace {

metrics::Catalogue catalogue;
const auto& kMember = catalogue.gauge("infiniband_hca_partition_info", {"guid", "p_key", "membership"},
                                      "A partition in an adapter's table, as a full or limited member. Always 1.");

class PartitionsCollector final : public Collector {
 public:
  void declare(state::Parts& needs) const override { needs.fabric = true; }

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    for (const auto& [guid, facts] : *scrape.snapshot.world->inventory) {
      if (!facts.p_keys) continue;
      for (const unsigned key : std::set(facts.p_keys->begin(), facts.p_keys->end())) {
        batch.add(kMember,
                  {format_guid(guid), fmt::format("{:#06x}", key & ~unsigned{Partition::kFullMember}),
                   (key & Partition::kFullMember) != 0 ? "full" : "limited"},
                  1);
      }
    }
    return {};
  }
};

}  // namespace

Spec spec() {
  return {.name = "partitions",
          .help = "The adapters' P_Key tables, read in the background",
          .needs_own_mads = true,
          .catalogue = &catalogue,
          .make = [](const Settings& /*settings*/) { return std::make_unique<PartitionsCollector>(); }};
}

}  // namespace ibx::collectors::of_partitions
