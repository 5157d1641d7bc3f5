constexpr std::string_view kLldpcliFlag = "lldp.lldpcli-path";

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
    const auto heard = wiring_.seams.hear_neighbors ? wiring_.seams.hear_neighbors() : ask_lldpd(cancelled);
    if (cancelled()) return kShortestRest;
    failing_.report(heard ? "" : heard.error().message);
    wiring_.tracker.update([&](state::Store& store) {
      store.take(heard);
      store.report_source("lldp", heard ? std::nullopt : std::optional(heard.error()));
    });
    return wiring_.config.intervals.at("lldp");
  }

 private:
  Result<host::Neighbors> ask_lldpd(const Cancelled& cancelled) const {
    const CommandOutput output = run_command(
        {.argv = {wiring_.config.source_flags.at(kLldpcliFlag), "-f", "json0", "show", "neighbors", "details"},
         .timeout = 5s,
         .output_limit = 4 * kMebibyte,
         .cancelled = cancelled});
    return output.error ? fail(*output.error) : formats::parse_lldp_neighbors(output.out);
  }

  const Wiring& wiring_;
  log::Condition failing_{"cannot read the neighbours from lldpd", "the neighbours can be read again"};
};

std::unique_ptr<Source> make_neighbor_source(const Wiring& wiring) {
  return wiring.world()->watch.reads_neighbors ? std::make_unique<NeighborSource>(wiring) : nullptr;
}

}  // namespace

SourceSpec neighbors_source() {
  return {"lldp",
          make_neighbor_source,
          30s,
          "How often it asks lldpd for the neighbours",
          {{kLldpcliFlag, "PATH", "lldpcli", "Lists the neighbours that lldpd has heard"}},
          "the neighbours"};
}

}  // namespace ibx::app
