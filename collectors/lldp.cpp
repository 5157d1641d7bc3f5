#include "infiniband_exporter/collectors/collector.h"
#include "infiniband_exporter/state/local_cables.h"

namespace ibx::collectors::of_lldp {
namespace {

metrics::Catalogue catalogue;
const auto& kNeighbor = catalogue.gauge(
    "infiniband_host_neighbor_info", {"device", "port", "netdev", "switch", "switch_port"},
    "The switch port that a cable leads to, from LLDP. While its link is down, the last that was heard. Always 1.");

class LldpCollector final : public Collector {
 public:
  void declare(state::Parts& needs) const override { needs.host = true; }

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    const state::World& world = *scrape.situation.world;
    for (const state::LocalCable& cable : state::local_cables(world)) {
      const Place& place = cable.place;
      if (!place.peer.empty() && (cable.record->neighbor_is_current || cable.is_down()))
        batch.add(kNeighbor,
                  {place.device, std::to_string(*place.port), place.netdev, place.peer, place.peer_port_label}, 1);
    }
    Health health{.errors = world.host->neighbors_error ? 1U : 0U};
    if (world.host->neighbors_read_at) health.oldest_reading = world.time - *world.host->neighbors_read_at;
    return health;
  }
};

}  // namespace

Spec spec() {
  return {.name = "lldp",
          .help = "The switch port at each RoCE port, from lldpd",
          .catalogue = &catalogue,
          .make = [](const Settings& /*settings*/) { return std::make_unique<LldpCollector>(); }};
}

}  // namespace ibx::collectors::of_lldp
