// The adapters' P_Key tables.
#include "infiniband_exporter/app/source.h"
#include "infiniband_exporter/sources/routes/router.h"

namespace ibx::app {
namespace {

class PartitionSource final : public Source {
 public:
  explicit PartitionSource(const Wiring& wiring)
      : wiring_(wiring),
        router_(wiring.service, /*is_paced=*/wiring.config.mode == Mode::daemon && !wiring.seams.is_stepped) {}

  // All are read at each interval. In between, only those that are new or did not answer.
  Duration read(const Cancelled& cancelled) override {
    if (!wiring_.world()->fabric_is_current()) return kShortestRest;
    const std::shared_ptr<const Topology> topology = wiring_.world()->topology;
    const std::shared_ptr<const Inventory> known = wiring_.world()->inventory;
    const Time now = wiring_.seams.clock.now();
    const Duration interval = wiring_.config.intervals.at("partitions");
    const bool reads_all = now >= all_due_;
    if (reads_all) all_due_ = now + interval;

    auto inventory = std::make_shared<Inventory>();
    std::vector<DeviceIndex> due;
    for (DeviceIndex index = 0; index < topology->devices.size(); ++index) {
      const Device& device = topology->devices[index];
      if (!device.is_host()) continue;
      const auto found = reads_all ? known->end() : known->find(device.guid);
      if (found != known->end()) {
        inventory->insert(*found);
      } else {
        due.push_back(index);
      }
    }
    bool has_news = reads_all;
    for (std::span<const DeviceIndex> rest = due; !rest.empty();) {
      if (cancelled()) return kShortestRest;
      const auto batch = rest.first(std::min(rest.size(), kAdaptersInABatch));
      rest = rest.subspan(batch.size());
      for (auto& [guid, keys] : router_.read_p_keys(*topology, batch)) {
        (*inventory)[guid].p_keys = std::move(keys);
        has_news = true;
      }
    }
    if (has_news || inventory->size() != known->size())
      wiring_.tracker.update([&](state::Store& store) { store.take(std::move(inventory)); });
    return std::min<Duration>(interval, 30s);
  }

 private:
  static constexpr std::size_t kAdaptersInABatch = 32;

  const Wiring& wiring_;
  sources::Router router_;
  Time all_due_ = Time::min();
};

std::unique_ptr<Source> make_partition_source(const Wiring& wiring) {
  return wiring.service && wiring.world()->watch.reads_whole(Subject::partitions)
             ? std::make_unique<PartitionSource>(wiring)
             : nullptr;
}

}  // namespace

SourceSpec partitions_source() {
  return {"partitions", make_partition_source, 15min, "How often the daemon reads each adapter"};
}

}  // namespace ibx::app
