#include "infiniband_exporter/analysis/explain/explanation.h"

#include <fmt/format.h>

#include <set>

#include "infiniband_exporter/analysis/layout/audit.h"
#include "infiniband_exporter/analysis/verdict/runbook.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/state/links.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {
namespace {

// How a fault can end a connection. A slow or a congested link does not.
enum class ErrorBurst : std::uint8_t { none, weakens_link, blocks, breaks_link, breaks_adapter };

ErrorBurst burst_of(std::string_view check_name) {
  const Check* check = find_check(check_name);
  const auto is_among = [&](std::initializer_list<Rule*> rules) {
    return check != nullptr && std::ranges::count(rules, check->rule) > 0;
  };
  using namespace checks;
  if (is_among({link_flapping, link_errors, link_ber, cable_alarm, roce_pause_storm, roce_switch_mismatch}))
    return ErrorBurst::weakens_link;
  if (is_among({partition_mismatch, route_broken, sm_missing, duplicate_address, roce_no_v2_gid, arp_ambiguous}))
    return ErrorBurst::blocks;
  if (is_among({link_down, device_unresponsive, port_down})) return ErrorBurst::breaks_link;
  return is_among({adapter_missing, adapter_unusable, adapter_fault, pcie_errors}) ? ErrorBurst::breaks_adapter
                                                                                   : ErrorBurst::none;
}

bool is_link_down(const Event& event) {
  return event.type == event_type::kLinkDown || event.type == event_type::kLinkBounced;
}

// One end of the connection that failed.
struct FailedEnd {
  std::string host{};
  std::vector<Guid> adapters{};  // All of that host.
  std::vector<Guid> used{};      // Those that the connection may have used.
};

struct Evidence {
  // What breaks a link is proof anywhere on the way. Errors are proof only at the ends, since some cable on the many
  // paths of a large fabric always has them.
  bool is_proof() const {
    return burst >= ErrorBurst::blocks ? !is_other_rail : burst == ErrorBurst::weakens_link && is_at_an_end;
  }
  auto weight() const {
    return std::tuple(is_proof(), burst, is_at_an_end, suspect.exposure == Exposure::direct, -distance);
  }

  Suspect suspect{};
  ErrorBurst burst = ErrorBurst::none;  // At the time of the crash.
  bool is_at_an_end = false;
  bool is_other_rail = false;
  bool is_own = false;                                      // It is at an adapter of this host.
  WallTime::duration distance = WallTime::duration::max();  // In time, of its nearest event.
};

class Explainer {
 public:
  Explainer(const Crash& crash, const Snapshot& snapshot, const state::EventList& past)
      : crash_(crash), error_(crash.reading.first), world_(*snapshot.world), past_(past), judge_(snapshot) {}

  Explanation explain() {
    const Meaning& meaning = crash_.reading.meaning;
    result_ = {meaning.cause, meaning.confidence, "", std::string(meaning.advice), crash_.reading.peer};
    if (crash_.is_of_whole_job())
      find_hosts_of_job();
    else if (error_ != nullptr)
      find_ends();
    const std::string adapter(trim(own_.host + " " + (error_ != nullptr ? error_->device : "")));
    result_.summary =
        fmt::format(fmt::runtime(meaning.summary), fmt::arg("host", own_.host.empty() ? "one host" : own_.host),
                    fmt::arg("adapter", adapter.empty() ? "one host" : adapter), fmt::arg("peer", describe_peer()));
    if (const std::size_t count = crash_.reading.hosts_naming_peer; count > 2 && crash_.reading.meaning.is_open)
      result_.summary += fmt::format(" {} hosts name this peer.", count);
    if (error_ == nullptr && !crash_.nodes.empty() && crash_.reading.hosts.empty())
      result_.summary = "No error of the job is known.";
    gather_evidence();
    if (crash_.reading.meaning.is_open || meaning.cause == Cause::unreachable) conclude();
    describe_own_view();
    if (result_.suspects.empty()) name_suspects_of_the_log();
    return std::move(result_);
  }

 private:
  std::string describe_peer() const {
    if (!result_.peer.empty()) return result_.peer;
    if (error_ != nullptr && error_->peer_lid) return fmt::format("LID {}", *error_->peer_lid);
    return error_ != nullptr && !error_->remote_gid.empty() ? error_->remote_gid : "a peer";
  }

  std::vector<Guid> guids_of(const std::string& place) {
    const auto places =
        place.empty() || formats::is_pattern(place) ? fail("none") : formats::Places::parse_some(place, judge_.names());
    if (!places) return {};
    // The GUID of a RoCE port can repeat, so a place names this host's own by their adapters.
    std::vector<Guid> guids = places->guids();
    for (const state::AdapterRecord& adapter : world_.host->adapters) {
      for (const host::Port& port : adapter.device ? std::span(adapter.device->ports) : std::span<const host::Port>()) {
        if (port.guid && port.is_ethernet() && places->touches({.port = port.number, .device = adapter.name}))
          guids.push_back(*port.guid);
      }
    }
    return guids;
  }

  // "node5-ib0" and "node5-mgmt" are other addresses of node5.
  FailedEnd end_of(const std::string& host, const std::string& rail) {
    FailedEnd end{host, guids_of(host)};
    if (const auto dash = host.substr(0, host.find('.')).rfind('-');
        end.adapters.empty() && dash != std::string::npos && !parse_decimal(host.substr(dash + 1, 1)))
      end.adapters = guids_of(host.substr(0, dash));
    for (const Guid guid : end.adapters) {
      if (!rail.empty() && rail_of(judge_.names().by_guid(guid).front()->identity) == rail) end.used.push_back(guid);
    }
    if (end.used.empty()) end.used = end.adapters;
    return end;
  }

  // A LID or a GID names the adapter itself. Otherwise the libraries prefer the peer's adapter on the same rail.
  void find_ends() {
    own_ = end_of(error_->host, error_->device);
    peer_ = end_of(result_.peer, error_->device);
    if (const std::vector<Guid> exact = guids_of(error_->local_gid); exact.size() == 1) {
      own_.used = exact;
      if (own_.adapters.empty()) own_.adapters = exact;
    }
    for (const std::string& address :
         {error_->remote_gid, error_->peer_lid ? fmt::format("lid:{}", *error_->peer_lid) : ""}) {
      const std::vector<Guid> exact = guids_of(address);
      const Identity* device = exact.size() == 1 ? &judge_.names().by_guid(exact.front()).front()->identity : nullptr;
      if (device == nullptr || device->is_switch()) continue;
      peer_ = end_of(std::string(device->host_name()), "");
      peer_.used = exact;
      if (peer_.adapters.empty()) peer_.adapters = exact;
      result_.peer = device->host_name().empty() ? device->name : peer_.host;
    }
    const auto nodes = formats::expand_hostlist(crash_.nodes).value_or(std::vector<std::string>());
    if (peer_.adapters.empty() && nodes.size() == 2 && std::ranges::count(nodes, own_.host) == 1 &&
        crash_.reading.meaning.cause != Cause::link)
      peer_ = end_of(result_.peer = nodes[nodes[0] == own_.host ? 1 : 0], error_->device);
  }

  // The hosts that the log names may not be all of the job's.
  void find_hosts_of_job() {
    const auto nodes = formats::expand_hostlist(crash_.nodes).value_or(std::vector<std::string>());
    for (const std::string& node : nodes.empty() && error_ != nullptr ? crash_.reading.hosts : nodes) {
      job_.push_back(end_of(node, ""));
      std::ranges::copy(job_.back().adapters, std::back_inserter(own_.adapters));
    }
    own_.used = own_.adapters;
    if (error_ != nullptr) own_.host = error_->host;
  }

  std::string in_readers_zone(WallTime time) const {
    return crash_.zone ? format_rfc3339(time + *crash_.zone).substr(0, 19).replace(10, 1, " ") : format_local(time);
  }

  bool knows_both_ends() const {
    if (crash_.is_of_whole_job())
      return !crash_.nodes.empty() && !job_.empty() &&
             std::ranges::none_of(job_, [](const FailedEnd& host) { return host.adapters.empty(); });
    return !own_.adapters.empty() && (!peer_.adapters.empty() || crash_.reading.meaning.cause == Cause::link);
  }

  bool has(const std::vector<Guid>& adapters, const Place& place) const {
    const state::AdapterRecord* own =
        place.is_local() || place.host() == state::own_host_name() ? world_.host->find_adapter(place.device) : nullptr;
    for (const host::Port& port :
         own != nullptr && own->device ? std::span(own->device->ports) : std::span<const host::Port>()) {
      if (place.port.value_or(port.number) == port.number && std::ranges::count(adapters, port.guid) > 0) return true;
    }
    return std::ranges::count(adapters, place.guid) + std::ranges::count(adapters, place.peer_guid) > 0;
  }

  // Where an end is not known, any host of the job may be it.
  std::vector<Guid> adapters_in_question(bool on_every_rail) {
    std::vector<Guid> guids = knows_both_ends() ? std::vector<Guid>() : guids_of(crash_.nodes);
    for (const FailedEnd* end : {&own_, &peer_})
      std::ranges::copy(on_every_rail ? end->adapters : end->used, std::back_inserter(guids));
    std::ranges::sort(guids);
    guids.erase(std::unique(guids.begin(), guids.end()), guids.end());
    return guids;
  }

  Evidence& evidence_at(const Place& place, Exposure exposure) {
    // Some cable of a large job always has errors.
    const bool is_at_an_end = !crash_.is_of_whole_job() && (has(own_.used, place) || has(peer_.used, place));
    const Evidence fresh{{place, world_.serial_number_at(place), exposure},
                         ErrorBurst::none,
                         is_at_an_end,
                         !has(own_.used, place) && !is_at_an_end && has(own_.adapters, place)};
    Evidence& evidence = evidence_.try_emplace(place.key(), fresh).first->second;
    evidence.is_own = place.is_local();
    if (evidence.is_own) evidence.suspect.place.name = state::own_host_name();
    return evidence;
  }

  void add_event(const Event& event, const Reach::Hosts& hosts) {
    const bool is_of_a_finding = !event.check.empty();
    const bool is_lost_switch =
        event.type == event_type::kDeviceVanished && event.place.guid != 0 && !has(hosts.adapters, event.place);
    if (is_of_a_finding ? burst_of(event.check) == ErrorBurst::none
                        : !event_type::is_of_link(event.type) && !is_lost_switch)
      return;
    std::optional<Exposure> exposure = judge_.reach().exposure_of(hosts, event.place);
    if (!exposure && (has(own_.adapters, event.place) || has(peer_.adapters, event.place))) exposure = Exposure::direct;

    if (!exposure) return;
    Evidence& evidence = evidence_at(event.place, *exposure);
    evidence.suspect.events.push_back(event);
    // A link that was still up when it was read after the crash went down later, as in a reboot after the job.
    if (event.time > crash_.time + crash_.slack + (event.type == event_type::kLinkBounced ? 6min : 2min)) return;
    if (event.time < crash_.earliest()) return;  // The job has survived it.
    const bool has_stood =
        event.type == event_type::kFindingRaised || burst_of(event.check) == ErrorBurst::weakens_link;
    evidence.burst = std::max(evidence.burst, is_link_down(event) || is_lost_switch ? ErrorBurst::breaks_link
                                              : has_stood                           ? burst_of(event.check)
                                                                                    : ErrorBurst::none);
    evidence.distance = std::min(evidence.distance, std::chrono::abs(event.time - crash_.time));
  }

  // The job's hosts may keep another zone than the reader.
  void note_other_zone(const Event& event) {
    if (!is_link_down(event) || crash_.time_source != Crash::TimeSource::log || crash_.reading.has_zone ||
        !crash_.reading.meaning.is_open)
      return;
    const auto shift = std::chrono::round<std::chrono::hours>(event.time - crash_.time);
    const auto rest = std::chrono::abs(event.time - crash_.time - shift);
    if (shift == 0h || rest > std::min<Duration>(2min, other_zone_rest_) ||
        (!has(own_.used, event.place) && !has(peer_.used, event.place)))
      return;
    other_zone_rest_ = rest;
    other_zone_ = fmt::format(
        "the log's time has no zone, and {} went down at {}, which is that time {} h {}; if the log is from such a "
        "zone, give --at={}",
        event.place.brief(), in_readers_zone(event.time), std::chrono::abs(shift).count(),
        shift > 0h ? "later" : "earlier", format_rfc3339(crash_.time + shift));
  }

  void add_finding(const Finding& finding) {
    ErrorBurst burst = burst_of(finding.check);
    if (burst == ErrorBurst::none) return;
    // The job has not used a link that was down all along. One that went down in time has its event.
    if (burst == ErrorBurst::breaks_link && finding.since < crash_.earliest()) return;
    if (finding.since > crash_.time + crash_.slack + 2min) burst = ErrorBurst::none;
    Evidence& evidence = evidence_at(finding.place, finding.exposure.value_or(Exposure::direct));
    evidence.suspect.findings.push_back(finding);
    evidence.burst = std::max(evidence.burst, burst);
  }

  void gather_evidence() {
    std::vector<std::string> places;
    for (const Guid guid : adapters_in_question(/*on_every_rail=*/true)) places.push_back(format_guid(guid));
    if (const auto scope = judge_.scope_of(join(places, ","))) result_.verdict = judge_.judge(*scope);
    if (!knows_both_ends()) {
      add_doubt(world_.topology ? DoubtCode::unknown_place : DoubtCode::fabric_unread,
                !world_.topology && !world_.cluster ? "no fabric was read"
                : !crash_.is_of_whole_job()         ? "not both ends of the connection were found on the fabric"
                : crash_.nodes.empty()              ? "the job's nodes are not known; --job or --nodes names them"
                                                    : "not all of the job's nodes were found on the fabric");
    }
    if ((knows_both_ends() || !own_ports_in_use().empty()) && !was_watched()) {
      add_doubt(DoubtCode::not_watched,
                "nobody was watching the fabric for some or all of the 30 s before " + in_readers_zone(crash_.time));
    }
    const Reach::Hosts hosts = judge_.reach().prepare(adapters_in_question(/*on_every_rail=*/false));
    for (const Event& event : places.empty() ? std::span<const Event>() : past_.events) {
      const bool is_of_the_run =
          crash_.is_of_whole_job() && crash_.job_started_at && event.time >= *crash_.job_started_at;
      if (event.time <= crash_.latest() && (event.time >= crash_.earliest() || is_of_the_run))
        add_event(event, hosts);
      else
        note_other_zone(event);
    }
    if (past_.events.size() >= state::EventQuery::kMostEvents)
      add_doubt(DoubtCode::not_watched, "there were more events at that time than can be read");
    for (const Finding& finding : result_.verdict.findings) add_finding(finding);
    for (const SilencedFinding& silenced : result_.verdict.silenced) add_finding(silenced.finding);
    const bool has_proof = std::ranges::any_of(evidence_, [](const auto& entry) { return entry.second.is_proof(); });
    if (!other_zone_.empty() && !has_proof) add_doubt(DoubtCode::zone_unknown, other_zone_);
  }

  // Without a fabric, this host's own ports are all that can be seen of the connection.
  std::vector<std::string> own_ports_in_use() const {
    std::vector<std::string> ports;
    if (world_.topology) return ports;
    for (const state::Link& cable : state::own_cables(world_)) {
      const Place place = cable.place();
      if (cable.own().record->is_vital && (has(own_.used, place) || has(peer_.used, place)))
        ports.push_back(place.brief());
    }
    return ports;
  }

  void describe_own_view() {
    const std::vector<std::string> ports = own_ports_in_use();
    if (ports.empty()) return;
    result_.own_view = fmt::format("On {}, {} {}.", state::own_host_name(), join_some(ports),
                                   !was_watched()                            ? "was not watched at that time"
                                   : result_.has_proof || !evidence_.empty() ? "is among the suspects"
                                                                             : "did not go down, and had no errors");
    if (!result_.has_proof && (result_.cause == Cause::no_answer || crash_.is_of_whole_job()))
      result_.summary += " " + result_.own_view;
  }

  void add_doubt(DoubtCode code, std::string message) {
    result_.verdict.doubts.insert(result_.verdict.doubts.begin(), {code, {}, std::move(message)});
    result_.verdict.status = worse_of(result_.verdict.status, Status::unknown);
  }

  // A failed transfer is reported up to half a minute after its cause.
  bool was_watched() const {
    for (const FailedEnd* end : {&own_, &peer_}) {
      for (const Guid guid : end->used) {
        const state::Member* member = world_.cluster && is_made_up(guid) ? world_.cluster->member_at(guid) : nullptr;
        if (member != nullptr && member->report->started_at > crash_.time - 30s) return false;
      }
    }
    return std::ranges::any_of(past_.observations, [&](const state::ObservationPeriod& observation) {
      const bool saw_the_link = observation.is_of_fabric || !world_.topology;
      return saw_the_link && observation.from <= crash_.time - 30s && observation.to >= crash_.time - 1s;
    });
  }

  // One cable cannot take all links of a host down.
  bool has_gone_down(const FailedEnd& end) const {
    const auto went_down = [&](Guid adapter) {
      return std::ranges::any_of(evidence_, [&](const auto& entry) {
        return entry.second.burst == ErrorBurst::breaks_link && has({adapter}, entry.second.suspect.place);
      });
    };
    return std::set(end.adapters.begin(), end.adapters.end()).size() > 1 &&
           std::ranges::all_of(end.adapters, went_down);
  }

  void conclude() {
    constexpr std::size_t kMostSuspects = 5;
    std::vector<Evidence*> ranked;
    ranked.reserve(evidence_.size());
    for (auto& [key, evidence] : evidence_) ranked.push_back(&evidence);
    // A switch that has died accounts for its links.
    const auto is_dead_switch = [](const Evidence* any) {
      return !any->suspect.place.port && any->burst == ErrorBurst::breaks_link;
    };
    std::ranges::sort(ranked, std::greater<>(),
                      [&](const Evidence* any) { return std::pair(is_dead_switch(any), any->weight()); });
    if (const auto gone = std::ranges::find_if(job_, [&](const FailedEnd& host) { return has_gone_down(host); });
        gone != job_.end())
      peer_ = *gone;
    const bool has_peer_gone = has_gone_down(peer_);
    const Evidence* proof = !ranked.empty() && ranked.front()->is_proof() ? ranked.front() : nullptr;
    const Cause by_log = result_.cause;
    const bool asks_fabric =
        by_log == Cause::no_answer || (crash_.is_of_whole_job() && (error_ != nullptr || !crash_.nodes.empty()));
    if (by_log == Cause::link && proof != nullptr && !has(own_.used, proof->suspect.place) && !is_dead_switch(proof))
      proof = nullptr;
    if (by_log == Cause::unreachable && !crash_.reading.meaning.is_open && proof != nullptr &&
        proof->burst == ErrorBurst::weakens_link)
      proof = nullptr;
    result_.has_proof = has_peer_gone || proof != nullptr;
    if (has_peer_gone && (proof == nullptr || !is_dead_switch(proof))) {
      std::tie(result_.cause, result_.confidence) = std::pair(Cause::peer_process, Confidence::high);
      result_.summary =
          fmt::format("The host {} went down: all {} of its links went down together, which no cable can cause.",
                      peer_.host, peer_.adapters.size());
      result_.advice = "Find out from its console or its kernel log why it crashed or was rebooted.";
      return;
    }
    if (proof != nullptr) {
      blame(*proof);
    } else if (asks_fabric) {
      describe_lack_of_proof(!ranked.empty());
    }
    if (proof == nullptr && !asks_fabric) return;
    for (const Evidence* evidence : std::span(ranked).first(std::min(ranked.size(), kMostSuspects)))
      result_.suspects.push_back(evidence->suspect);
  }

  void blame(const Evidence& proof) {
    const Suspect& suspect = proof.suspect;
    const bool is_own = proof.is_own;
    const auto nearest = std::ranges::min_element(suspect.events, {}, [&](const Event& event) {
      return std::pair(!is_link_down(event), std::chrono::abs(event.time - crash_.time));
    });
    const auto drop = nearest != suspect.events.end() && is_link_down(*nearest) && nearest->time >= crash_.earliest()
                          ? nearest
                          : suspect.events.end();
    const Finding* finding = suspect.findings.empty() ? nullptr : &suspect.findings.front();
    const std::string cable = suspect.serial_number.empty() ? "" : fmt::format(" (cable {})", suspect.serial_number);
    result_.cause = proof.burst == ErrorBurst::blocks           ? Cause::unreachable
                    : proof.burst == ErrorBurst::breaks_adapter ? Cause::adapter
                                                                : Cause::link;
    const bool is_certain =
        proof.burst >= ErrorBurst::breaks_link && proof.is_at_an_end && crash_.time_source != Crash::TimeSource::now;
    result_.confidence =
        is_certain || crash_.reading.meaning.cause == Cause::link ? Confidence::high : Confidence::medium;
    if (drop != suspect.events.end()) {
      result_.summary = fmt::format(
          "It was the network: the link {}{}{} was seen to go down at {}.", suspect.place.brief(), cable,
          suspect.exposure == Exposure::path ? ", on a path between the hosts," : "", in_readers_zone(drop->time));
      result_.advice = fmt::format(
          "Reseat that cable, and replace it if it has gone down before; `infiniband_exporter links --match={}/{}`{} "
          "shows that.",
          is_own ? suspect.place.device : format_guid(suspect.place.guid), suspect.place.port.value_or(0),
          is_own ? " on " + suspect.place.name : "");
    } else {
      result_.summary =
          fmt::format("It was {}the network: {}.", result_.confidence == Confidence::high ? "" : "probably ",
                      (is_own ? suspect.place.name + " " : "") +
                          (finding != nullptr ? finding->summary() : nearest->summary + cable));
      const Event* event = finding == nullptr ? &*nearest : nullptr;
      std::string check(check_of(checks::device_unresponsive).name);
      if (event != nullptr && !event->check.empty()) check = event->check;
      result_.advice = advice_for(event != nullptr ? Finding{.check = check, .place = event->place} : *finding).text;
    }
  }

  void describe_lack_of_proof(bool has_suspects) {
    const std::vector<Doubt>& doubts = result_.verdict.doubts;
    if (result_.cause == Cause::no_answer && crash_.job_started_at && crash_.time - *crash_.job_started_at < 2min &&
        crash_.time >= *crash_.job_started_at)
      result_.summary +=
          " The job had only just begun, so the two may never have reached each other: check the GID index, the routes "
          "between the rails, and the partition.";
    result_.summary +=
        !doubts.empty() ? fmt::format(" The fabric is not cleared, since {}.", doubts.front().message)
        : has_suspects  ? " Nothing on the fabric proves a fault at that time, but it has the suspects below."
                       : " The fabric was watched, and no link of these hosts or between them went down or had errors. "
                         "So look at the processes first.";
  }

  void name_suspects_of_the_log() {
    if (error_ == nullptr || result_.cause == Cause::unknown) return;
    const bool is_of_peer =
        result_.cause == Cause::no_answer || (result_.cause == Cause::peer_process && crash_.reading.meaning.is_open);
    const auto index = result_.cause == Cause::link && own_.used.size() == 1 && world_.topology
                           ? world_.topology->find(own_.used.front())
                           : std::nullopt;
    if (const Device* adapter = index ? &world_.topology->devices[*index] : nullptr;
        adapter != nullptr && !adapter->ports.empty() && adapter->ports.front().has_peer()) {
      const Port& port = adapter->ports.front();
      const Place cable = place_of_cable(*adapter, port.number, world_.topology->devices[port.peer], port.peer_port);
      result_.suspects.push_back({cable, world_.serial_number_at(cable), Exposure::direct});
    } else if (is_of_peer ? !result_.peer.empty() : !(own_.host + error_->device).empty()) {
      result_.suspects.push_back(
          {is_of_peer ? Place{.name = result_.peer} : Place{.name = own_.host, .device = error_->device}});
    }
  }

  const Crash& crash_;
  const formats::LogEntry* error_;
  const state::World& world_;
  const state::EventList& past_;
  Judge judge_;
  FailedEnd own_;
  FailedEnd peer_;
  std::vector<FailedEnd> job_;  // If any of them may be an end. `own_` then has all their adapters.
  std::string other_zone_;
  Duration other_zone_rest_ = Duration::max();
  std::map<Place::Key, Evidence> evidence_;
  Explanation result_;
};

}  // namespace

WallTime Crash::earliest() const {
  // Without a line to go by, the job may have hung for a whole timeout before it ended.
  if (reading.first == nullptr || (is_of_whole_job() && reading.first->timeout_ms == 0)) return time - 40min;
  return time - (time_source <= TimeSource::at ? 10min : 30min);
}

std::pair<WallTime, WallTime> Crash::period() const {
  if (time_source == TimeSource::log && !reading.has_zone) return {time - 26h, time + 26h};
  return {is_of_whole_job() ? std::min(earliest(), job_started_at.value_or(time)) : earliest(), latest()};
}

Explanation explain(const Crash& crash, const Snapshot& snapshot, const state::EventList& past) {
  return Explainer(crash, snapshot, past).explain();
}

}  // namespace ibx::analysis
