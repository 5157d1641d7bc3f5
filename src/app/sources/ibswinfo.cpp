// Switch health, from the ibswinfo script.
#include "infiniband_exporter/app/source.h"

namespace ibx::app {
namespace {

class IbswinfoSource final : public Source {
 public:
  explicit IbswinfoSource(const Wiring& wiring)
      : wiring_(wiring),
        script_(wiring.config.ibswinfo, wiring.seams.clock, [this](Guid guid, SwitchHardware hardware) {
          wiring_.tracker.update([&](state::Store& store) { store.take(guid, std::move(hardware)); });
        }) {}

  Duration read(const Cancelled& cancelled) override {
    std::shared_ptr<const Topology> topology;
    if (const auto world = wiring_.world(); world->fabric_is_current()) topology = world->topology;
    if (!topology) return kShortestRest;
    script_.read(*topology, wiring_.config.shard, cancelled);
    return std::max(wiring_.config.ibswinfo.refresh_interval, kShortestRest);
  }

 private:
  const Wiring& wiring_;
  sources::Ibswinfo script_;
};

std::unique_ptr<Source> make_ibswinfo_source(const Wiring& wiring) {
  return wiring.config.collectors.has("ibswinfo") ? std::make_unique<IbswinfoSource>(wiring) : nullptr;
}

}  // namespace

SourceSpec ibswinfo_source() { return {"ibswinfo", make_ibswinfo_source}; }

}  // namespace ibx::app
