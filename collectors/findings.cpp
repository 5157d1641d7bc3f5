#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/analysis/digest.h"
#include "infiniband_exporter/analysis/verdict.h"
#include "infiniband_exporter/collectors/collector.h"
#include "infiniband_exporter/model/event.h"

namespace ibx::collectors::of_findings {
namespace {

constexpr unsigned kMostPlaces = 100;

metrics::Catalogue catalogue;
const auto& kCount =
    catalogue.gauge("infiniband_findings", {"check", "severity"},
                    "How many findings there are. 0 for a check that ran; absent for one that could not.");
const auto& kFinding = catalogue.gauge(
    "infiniband_finding_info", {"check", "severity", "guid", "port", "name", "peer", "device", "netdev"},
    fmt::format("A finding and its place; the worst {} of each check. Always 1.", kMostPlaces));

const auto& kCutOff =
    catalogue.gauge("infiniband_cut_off_info", {"guid", "adapter_guid", "host"},
                    "An adapter that has lost its link because the switch with this guid is dead. Always 1.");
const auto& kConclusive = catalogue.gauge(
    "infiniband_findings_conclusive", {},
    "1 if all that the checks need was read within the window. At 0, no warning does not mean that all is well.");
const auto& kStatus = catalogue.gauge(
    "infiniband_status", {"status"},
    "1 for the verdict on all that is watched, and 0 for the other three: ok, warning, critical, unknown.");
const auto& kDoubts =
    catalogue.gauge("infiniband_doubts", {"code"}, "How many doubts of this kind there are. Absent if there is none.");
const auto& kHidden = catalogue.gauge("infiniband_findings_hidden", {"check", "severity"},
                                      "Findings past that cap, which no alert names. Absent if there is none.");
const auto& kSilenced =
    catalogue.gauge("infiniband_findings_silenced", {}, "Findings that --findings.silences covers.");
const auto& kUnmatched =
    catalogue.gauge("infiniband_silences_unmatched", {}, "Entries of that file which name something unknown.");
const auto& kEvents =
    catalogue.counter("infiniband_events_total", {"type"}, "Events of the timeline since the start. Not in runonce.");

void add_status(const analysis::Verdict& verdict, metrics::Batch& batch) {
  using enum analysis::Status;
  for (const analysis::Status status : {ok, warning, critical, unknown})
    batch.add(kStatus, {to_string(status)}, status == verdict.status);
  std::map<analysis::DoubtCode, unsigned> doubts;
  for (const analysis::Doubt& doubt : verdict.doubts) ++doubts[doubt.code];
  for (const auto& [code, count] : doubts) batch.add(kDoubts, {to_string(code)}, count);
  batch.add(kConclusive, {}, verdict.doubts.empty());
}

void add_findings(const analysis::Report& report, const analysis::Verdict& verdict, metrics::Batch& batch) {
  std::map<std::pair<std::string_view, Severity>, unsigned> counts;
  decltype(counts) hidden;
  for (const std::string_view name : report.ran) {
    const analysis::Check& check = *analysis::find_check(name);
    counts[{name, check.lowest}] = counts[{name, check.highest}] = 0;
  }
  std::map<std::string_view, unsigned> places;
  for (const Finding& finding : verdict.findings) {
    const Place& place = finding.place;
    ++counts[{finding.check, finding.severity}];
    if (++places[finding.check] > kMostPlaces) {
      ++hidden[{finding.check, finding.severity}];
      continue;
    }
    batch.add(kFinding,
              {finding.check, to_string(finding.severity), place.guid != 0 ? format_guid(place.guid) : "",
               place.port ? std::to_string(*place.port) : "", place.name, place.peer, place.device, place.netdev},
              1);
    for (const auto& [guid, name] : finding.cut_off)
      batch.add(kCutOff, {format_guid(place.guid), format_guid(guid), Identity{.guid = guid, .name = name}.host_name()},
                1);
  }
  for (const auto& [key, count] : counts) batch.add(kCount, {key.first, to_string(key.second)}, count);
  for (const auto& [key, count] : hidden) batch.add(kHidden, {key.first, to_string(key.second)}, count);
  batch.add(kSilenced, {}, verdict.silenced.size());
}

class FindingsCollector final : public Collector {
 public:
  explicit FindingsCollector(const Settings& settings) : counts_events_(!settings.runonce) {}

  void declare(state::Parts& /*needs*/) const override {}

  Health collect(const Scrape& scrape, metrics::Batch& batch) override {
    const analysis::Verdict verdict = analysis::Judge(scrape.situation).judge();
    add_findings(*scrape.situation.report, verdict, batch);
    add_status(verdict, batch);
    if (!scrape.situation.world->silences->empty())
      batch.add(kUnmatched, {}, analysis::unmatched_silences(*scrape.situation.world).size());
    if (!counts_events_) return {};
    auto counts = scrape.situation.event_counts;
    for (const std::string_view type : event_type::kAll) batch.add(kEvents, {type}, counts[std::string(type)]);
    return {};
  }

 private:
  bool counts_events_;
};

}  // namespace

Spec spec() {
  return {.name = "findings",
          .help = "The diagnosis of what the other collectors read",
          .enabled = Default::unless_split,
          .catalogue = &catalogue,
          .make = [](const Settings& settings) { return std::make_unique<FindingsCollector>(settings); }};
}

}  // namespace ibx::collectors::of_findings
