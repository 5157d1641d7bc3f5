#include "infiniband_exporter/collectors/collector.h"

namespace ibx::collectors::of_routing {
namespace {

metrics::Catalogue catalogue;
const auto& kTables = catalogue.gauge("infiniband_routing_tables", {}, "Forwarding tables that the latest round read.");
const auto& kTook = catalogue.gauge("infiniband_routing_round_seconds", {"step"},
                                    "How long the latest round took for its reading, and for its analysis.");

class RoutingCollector final : public Collector {
 public:
  void declare(state::Parts& needs) const override { needs.fabric = true; }

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    const auto* routes = scrape.snapshot.world->reading<RouteReport>();
    if (routes == nullptr) return {};
    batch.add(kTables, {}, routes->tables);
    batch.add(kTook, {"reading"}, to_seconds(routes->reading_took));
    batch.add(kTook, {"analysis"}, to_seconds(routes->analysis_took));
    return {.errors = static_cast<unsigned>(routes->unread.size())};
  }
};

}  // namespace

Spec spec() {
  return {.name = "routing",
          .help = "All forwarding tables, read slowly in the background, for dead ends and credit loops",
          .needs_own_mads = true,
          .catalogue = &catalogue,
          .make = [](const Settings& /*settings*/) { return std::make_unique<RoutingCollector>(); }};
}

}  // namespace ibx::collectors::of_routing
