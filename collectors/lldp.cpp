#include "infiniband_exporter/collectors/collector.h"
#include "infiniband_exporter/state/links.h"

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
    const state::World& world = *scrape.snapshot.world;
    for (const state::Link& link : state::own_cables(world)) {
      const Place place = link.place();
      if (!place.peer.empty() && (link.own().cable->neighbor_is_current || link.is_down()))
        batch.add(kNeighbor,
                  {place.device, std::to_string(*place.port), place.netdev, place.peer, place.peer_port_label}, 1);
    }
    const state::SourceStatus& source = world.sources.at("lldp");
    Health health{.errors = source.error ? 1U : 0U};
    if (source.read_at) health.oldest_reading = world.time - *source.read_at;
    return health;
  }
};

}  // namespace

Spec spec() {
  return {.name = "lldp",
          .help = "The switch port at each RoCE port, from lldpd",
          .about = About::this_host,
          .catalogue = &catalogue,
          .make = [](const Settings& /*settings*/) { return std::make_unique<LldpCollector>(); }};
}

}  // namespace ibx::collectors::of_lldp
