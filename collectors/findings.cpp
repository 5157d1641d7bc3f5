#include "infiniband_exporter/analysis/checks/consolidate.h"
#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/analysis/cluster/member_verdicts.h"
#include "infiniband_exporter/analysis/verdict/impact.h"
#include "infiniband_exporter/analysis/verdict/verdict.h"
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
const auto& kCoverage =
    catalogue.gauge("infiniband_coverage", {"subject", "state"},
                    "How many of a subject's devices, links or ports are read, unread, unsupported or switched_off.");
const auto& kHidden = catalogue.gauge("infiniband_findings_hidden", {"check", "severity"},
                                      "Findings past that cap, which no alert names. Absent if there is none.");
const auto& kSilenced =
    catalogue.gauge("infiniband_findings_silenced", {}, "Findings that --findings.silences covers.");
const auto& kUnmatched =
    catalogue.gauge("infiniband_silences_unmatched", {}, "Entries of that file which name something unknown.");
const auto& kEvents =
    catalogue.counter("infiniband_events_total", {"type"}, "Events of the timeline since the start. Not in runonce.");

const auto& kAdapter = catalogue.gauge("infiniband_link_down_info", {"adapter_guid"},
                                       "An adapter whose link the fabric has a warning about, as down. Always 1.");
const auto& kShareLeft = catalogue.gauge(
    "infiniband_uplinks_left_ratio", {"guid", "name"},
    "The share of its uplinks that a switch has left. Absent unless it has lost several, and half or more.");
const auto& kLostUplink = catalogue.gauge("infiniband_lost_uplink_info", {"guid", "port"},
                                          "The place of a finding about one of those lost uplinks. Always 1.");
const auto& kHostStatus = catalogue.gauge("infiniband_cluster_host_status", {"host"},
                                          "For each daemon of --cluster.url: 0 ok, 1 warning, 2 critical, 3 unknown.");
const auto& kWatches =
    catalogue.gauge("infiniband_cluster_watches_info", {"host", "id"},
                    "A daemon of --cluster.url that answers, so that its findings are among this one's. Always 1.");
const auto& kWatched =
    catalogue.gauge("infiniband_watched_info", {"id"},
                    "This process's id in infiniband_cluster_watches_info. Absent until a head has asked. Always 1.");

// Devices can have the same name.
std::string distinct_name(const std::string& name, Guid guid, bool has_namesake) {
  return has_namesake ? display_name(name, guid, true) : name;
}

// For the alerts, of which one cause should raise one.
void add_causes(const Scrape& scrape, const analysis::Verdict& verdict, metrics::Batch& batch) {
  const state::World& world = *scrape.snapshot.world;
  std::set<Guid> adapters;
  for (const Finding& finding : verdict.findings) {
    const bool is_down = analysis::check_of(finding).harm == analysis::Harm::rail && !finding.place.peer_is_switch &&
                         !finding.place.is_in_a_host();
    if (is_down && finding.severity > Severity::info && finding.place.peer_guid != 0 &&
        adapters.insert(finding.place.peer_guid).second)
      batch.add(kAdapter, {format_guid(finding.place.peer_guid)}, 1);
  }
  std::set<Place::Key> uplinks;
  for (const auto& [device, share_left, lost] : analysis::find_starved_switches(world, verdict)) {
    batch.add(kShareLeft, {format_guid(device->guid), distinct_name(device->name, device->guid, device->has_namesake)},
              share_left);
    for (const Finding* finding : lost) uplinks.insert(finding->place.key());
  }
  for (const Place::Key& key : uplinks)
    batch.add(kLostUplink, {format_guid(key.guid), std::to_string(key.port.value_or(0))}, 1);

  if (!scrape.watched_as.empty()) batch.add(kWatched, {scrape.watched_as}, 1);
  const std::vector<analysis::MemberVerdict> members = analysis::judge_members(scrape.snapshot);
  for (std::size_t at = 0; at < members.size(); ++at) {
    const state::Member& member = world.cluster->members[at];
    batch.add(kHostStatus, {member.name}, static_cast<unsigned>(members[at].status));
    if (member.is_answering() && !member.report->process_id.empty())
      batch.add(kWatches, {member.name, member.report->process_id}, 1);
  }
}

void add_status(const analysis::Verdict& verdict, metrics::Batch& batch) {
  using enum Status;
  for (const Status status : {ok, warning, critical, unknown})
    batch.add(kStatus, {to_string(status)}, status == verdict.status);
  std::map<analysis::DoubtCode, unsigned> doubts;
  for (const analysis::Doubt& doubt : verdict.doubts) ++doubts[doubt.code];
  for (const auto& [code, count] : doubts) batch.add(kDoubts, {to_string(code)}, count);
  batch.add(kConclusive, {}, verdict.doubts.empty());
  for (const SubjectInfo& info : kSubjects) {
    for (const auto state : analysis::Coverage::kStates)
      batch.add(kCoverage, {info.name, to_string(state)}, verdict.coverage.at(info.subject, state));
  }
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
               place.port ? std::to_string(*place.port) : "", distinct_name(place.name, place.guid, place.has_namesake),
               distinct_name(place.peer, place.peer_guid, place.peer_has_namesake), place.device, place.netdev},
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
    const analysis::Verdict verdict = analysis::Judge(scrape.snapshot).judge();
    add_findings(*scrape.snapshot.report, verdict, batch);
    add_status(verdict, batch);
    add_causes(scrape, verdict, batch);
    if (!scrape.snapshot.world->silences->empty())
      batch.add(kUnmatched, {}, analysis::unmatched_silences(*scrape.snapshot.world).size());
    if (!counts_events_) return {};
    auto counts = scrape.snapshot.event_counts;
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
          .about = About::diagnosis,
          .enabled = Default::unless_split,
          .catalogue = &catalogue,
          .make = [](const Settings& settings) { return std::make_unique<FindingsCollector>(settings); }};
}

}  // namespace ibx::collectors::of_findings
