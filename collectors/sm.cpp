#include "infiniband_exporter/collectors/collector.h"

namespace ibx::collectors::of_sm {
namespace {

metrics::Catalogue catalogue;
const auto& kInfo = catalogue.gauge("infiniband_sm_info", {"guid", "lid", "name", "priority", "state"},
                                    "A subnet manager; state is master, standby, discovering or inactive. Always 1.");
const auto& kActivity = catalogue.counter("infiniband_sm_activity_total", {"guid"},
                                          "The subnet manager's heartbeat, which rises with its work (ActCount).");

class SubnetManagerCollector final : public Collector {
 public:
  void declare(state::Parts& needs) const override { needs.fabric = needs.agenda.subnet_managers = true; }

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    const FabricReading& reading = *scrape.fabric;
    const SubnetManagers& managers = reading.subnet_managers;
    if (!reading.shard.reports_whole_fabric()) return {};
    for (const SubnetManager& manager : managers.found) {
      // A master on a host that has joined since the discovery is known only by the LID at which it was asked.
      const Device newcomer{{.guid = manager.guid}, reading.local.value_or(LocalPortReading()).sm_lid};
      const auto index = reading.topology->find(manager.guid);
      const Device& device = index ? reading.topology->devices[*index] : newcomer;
      const std::string guid = format_guid(device.guid);
      batch.add(
          kInfo,
          {guid, std::to_string(device.lid), device.name, std::to_string(manager.priority), to_string(manager.state)},
          1);
      batch.add(kActivity, {guid}, manager.activity);
    }
    return {.errors = managers.complete ? 0U : 1U,
            .timeouts = static_cast<unsigned>(managers.silent.size()),
            .reading_time = reading.duration};
  }
};

}  // namespace

Spec spec() {
  return {.name = "sm",
          .help = "Subnet managers, whenever switch or hca runs",
          .needs_own_mads = true,
          .enabled = Default::with_fabric,
          .catalogue = &catalogue,
          .make = [](const Settings& /*settings*/) { return std::make_unique<SubnetManagerCollector>(); }};
}

}  // namespace ibx::collectors::of_sm
