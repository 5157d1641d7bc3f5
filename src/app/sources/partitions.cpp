// The adapters' P_Key tables.
#include "infiniband_exporter/app/source.h"
#include "infiniband_exporter/sources/routes/router.h"

namespace ibx::app {
namespace {

class PartitionSource final : public Source {
 public:
  explicit PartitionSource(const Wiring& wiring) : wiring_(wiring), router_(wiring.service) {}

  // All are read at each interval. In between, only those that are new or did not answer.
  Duration read(const Cancelled& cancelled) override {
    if (!wiring_.world()->fabric_is_current()) return kShortestRest;
    const std::shared_ptr<const Topology> topology = wiring_.world()->topology;
    const std::shared_ptr<const Inventory> known = wiring_.world()->inventory;
    const Time now = wiring_.seams.clock.now();
    const Duration interval = wiring_.config.partitions_interval;
    const bool reads_all = now >= all_due_;
    if (reads_all) all_due_ = now + interval;

    auto inventory = std::make_shared<Inventory>();
    bool has_news = reads_all;
    for (DeviceIndex index = 0; index < topology->devices.size(); ++index) {
      if (cancelled()) return kShortestRest;
      const Device& device = topology->devices[index];
      if (!device.is_host()) continue;
      if (const auto found = known->find(device.guid); found != known->end() && !reads_all) {
        inventory->insert(*found);
      } else if (auto keys = router_.read_p_keys(*topology, index)) {
        (*inventory)[device.guid].p_keys = std::move(keys);
        has_news = true;
      }
    }
    if (has_news || inventory->size() != known->size())
      wiring_.tracker.update([&](state::Store& store) { store.take(std::move(inventory)); });
    return std::min<Duration>(interval, 30s);
  }

 private:
  const Wiring& wiring_;
  sources::Router router_;
  Time all_due_ = Time::min();
};

}  // namespace

std::unique_ptr<Source> make_partition_source(const Wiring& wiring) {
  return wiring.service && wiring.world()->watch.reads_partitions ? std::make_unique<PartitionSource>(wiring) : nullptr;
}

}  // namespace ibx::app
