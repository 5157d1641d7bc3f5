#include "infiniband_exporter/collectors/collector.h"

namespace ibx::collectors {
namespace {

using diagnosis::Severity;

constexpr unsigned kMostPlaces = 100;

metrics::Catalogue catalogue;
const auto& kCount =
    catalogue.gauge("infiniband_findings", {"check", "severity"},
                    "How many findings there are. 0 for a check that ran; absent for one that could not.");
const auto& kFinding = catalogue.gauge(
    "infiniband_finding_info", {"check", "severity", "guid", "port", "name", "peer", "device", "netdev"},
    fmt::format("A finding and its place; the worst {} of each check. Always 1.", kMostPlaces));

class FindingsCollector final : public Collector {
 public:
  void declare(Needs& /*needs*/) const override {}

  Health collect(const Readings& readings, metrics::Batch& batch) override {
    const diagnosis::Report report = readings.diagnose();
    std::map<std::pair<diagnosis::Check, Severity>, unsigned> counts;
    for (const diagnosis::Check check : report.ran) {
      counts[{check, spec_of(check).lowest}] = counts[{check, spec_of(check).highest}] = 0;
    }
    std::map<diagnosis::Check, unsigned> places;
    for (const auto& [check, severity, place, evidence] : report.findings) {
      ++counts[{check, severity}];
      if (++places[check] > kMostPlaces) continue;
      batch.add(kFinding,
                {spec_of(check).name, to_string(severity), place.guid, place.port ? std::to_string(*place.port) : "",
                 place.name, place.peer, place.device, place.netdev},
                1);
    }
    for (const auto& [key, count] : counts) batch.add(kCount, {spec_of(key.first).name, to_string(key.second)}, count);
    return {};
  }
};

}  // namespace

Spec findings_collector() {
  return {.name = "findings",
          .help = "The diagnosis of what the other collectors read",
          .enabled = Default::unless_split,
          .catalogue = &catalogue,
          .make = [](const Settings& /*settings*/) { return std::make_unique<FindingsCollector>(); }};
}

}  // namespace ibx::collectors
