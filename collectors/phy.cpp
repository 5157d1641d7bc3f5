#include "infiniband_exporter/collectors/register_ports.h"

namespace ibx::collectors::of_phy {
namespace {

using enum metrics::Type;
using state::PhyRecord;

metrics::Catalogue catalogue;
// clang-format off
const PortFamily kReceived(catalogue, counter, "phy_received_bits_total", {}, "Bits received, before FEC.");
const PortFamily kCorrected(catalogue, counter, "phy_corrected_bits_total", {}, "Bits that FEC repaired.");
const PortFamily kEffective(catalogue, counter, "phy_effective_errors_total", {}, "Errors that FEC left.");
const PortFamily kSymbol(catalogue, counter, "phy_symbol_errors_total", {}, "Errors that FEC and retransmission left. Not on EDR chips.");
const PortFamily kResent(catalogue, counter, "phy_retransmitted_codewords_total", {}, "Codewords sent again (PLR), on links that do that.");
const PortFamily kRawBer(catalogue, gauge, "phy_raw_ber", {}, "The device's own ratio before FEC, to one digit, since its counters were cleared. On Ethernet, the ratio between the latest readings.");
const PortFamily kEffectiveBer(catalogue, gauge, "phy_effective_ber", {}, "The same after FEC; 0 for no errors.");
const PortFamily kSymbolBer(catalogue, gauge, "phy_symbol_ber", {}, "The same after retransmission too.");
const PortFamily kHighestBin(catalogue, gauge, "phy_fec_highest_bin", {}, "The highest bin of the FEC histogram that has a codeword; RS(544,514) fails past 15.");
const PortFamily kLanes(catalogue, counter, "phy_lane_errors_total", {"lane"}, "Errors before FEC on one lane. Needs lanes.");
const PortFamily kBins(catalogue, counter, "phy_fec_codewords_total", {"bin"}, "Codewords by how many symbols FEC repaired in them. Needs histogram.");
const auto& kFec = catalogue.gauge("infiniband_host_phy_fec_info", {"device", "port", "netdev", "mode"}, "The FEC that an Ethernet link uses: none, rs, baser or llrs. Always 1.");
// clang-format on

void add_fec_modes(const state::World& world, metrics::Batch& batch) {
  for (const state::Link& link : state::own_cables(world)) {
    const PhyRecord* phy = link.near().phy();
    if (phy == nullptr || !phy->is_current || !link.is_up() || !phy->ethernet || phy->ethernet->fec.empty()) continue;
    const Place place = link.place();
    batch.add(kFec, {place.device, std::to_string(phy->number), place.netdev, phy->ethernet->fec}, 1);
  }
}

class PhyCollector final : public Collector {
 public:
  explicit PhyCollector(Settings settings) : settings_(std::move(settings)) {}

  void declare(state::Parts& needs) const override { declare_registers(settings_, needs); }

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    add_fec_modes(*scrape.snapshot.world, batch);
    constexpr auto kRecords = &state::PhysicalRecord::phy;
    const auto add = [&](const PortFamily& family, auto value_of) {
      family.stream_values(scrape, kRecords, value_of, batch);
    };
    add(kReceived, [](const PhyRecord& phy) {
      const bool is_counted = phy.ethernet ? phy.ethernet->has_received : phy.has_counts;
      return is_counted ? std::optional(phy.counts.received) : std::nullopt;
    });
    add(kCorrected, [](const PhyRecord& phy) {
      const bool is_counted = phy.ethernet ? phy.ethernet->has_corrected : phy.has_counts;
      return is_counted ? std::optional(phy.counts.corrected) : std::nullopt;
    });
    add(kEffective, [](const PhyRecord& phy) { return phy.counts.effective_errors; });
    add(kSymbol, [](const PhyRecord& phy) { return phy.counts.symbol_errors; });
    add(kResent, [](const PhyRecord& phy) { return phy.counts.retransmitted; });
    add(kRawBer, std::mem_fn(&PhyRecord::raw_ber));
    add(kEffectiveBer, std::mem_fn(&PhyRecord::effective_ber));
    add(kSymbolBer, std::mem_fn(&PhyRecord::symbol_ber));
    add(kHighestBin, std::mem_fn(&PhyRecord::highest_bin));
    kLanes.stream_lists(scrape, kRecords, std::mem_fn(&PhyRecord::lane_errors), batch);
    kBins.stream_lists(scrape, kRecords, std::mem_fn(&PhyRecord::histogram), batch);
    return health_of(*scrape.snapshot.world, RegisterSet::phy);
  }

 private:
  const Settings settings_;
};

}  // namespace

Spec spec() {
  return {.name = "phy",
          .help = "Bit errors of the links that switch and hca cover, and of this host's",
          .about = About::cables,
          .needs_own_mads = true,
          .options = {{"lanes", false, "Errors of each lane"}, {"histogram", false, "Codewords in each FEC bin"}},
          .catalogue = &catalogue,
          .make = [](const Settings& settings) { return std::make_unique<PhyCollector>(settings); }};
}

}  // namespace ibx::collectors::of_phy
