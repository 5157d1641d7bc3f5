// The switch port at each Ethernet port, from lldpd.
#include "infiniband_exporter/app/source.h"
#include "infiniband_exporter/base/subprocess.h"
#include "infiniband_exporter/formats/lldp.h"

namespace ibx::app {
namespace {

class NeighborSource final : public Source {
 public:
  explicit NeighborSource(const Wiring& wiring) : wiring_(wiring) {}

  Duration read(const Cancelled& cancelled) override {
    if (!wiring_.world()->host->read_at) return kShortestRest;
    const CommandOutput output =
        run_command({.argv = {wiring_.config.lldpcli_path, "-f", "json0", "show", "neighbors", "details"},
                     .timeout = 5s,
                     .output_limit = 4 * kMebibyte,
                     .cancelled = cancelled});
    if (cancelled()) return kShortestRest;
    const auto heard = output.error ? fail(*output.error) : formats::parse_lldp_neighbors(output.out);
    failing_.report(heard ? "" : heard.error().message);
    wiring_.tracker.update([&](state::Store& store) { store.take(heard); });
    return wiring_.config.lldp_interval;
  }

 private:
  const Wiring& wiring_;
  log::Condition failing_{"cannot read the neighbours from lldpd", "the neighbours can be read again"};
};

}  // namespace

std::unique_ptr<Source> make_neighbor_source(const Wiring& wiring) {
  return wiring.world()->watch.reads_neighbors ? std::make_unique<NeighborSource>(wiring) : nullptr;
}

}  // namespace ibx::app
