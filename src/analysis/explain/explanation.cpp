#include "infiniband_exporter/analysis/explain/explanation.h"

#include <fmt/format.h>

#include <set>

#include "infiniband_exporter/analysis/explain/failed_ends.h"
#include "infiniband_exporter/analysis/verdict/runbook.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/links.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {
namespace {

// How a fault can end a connection. A slow or a congested link does not.
enum class Damage : std::uint8_t { none, weakens_link, blocks, breaks_link, breaks_adapter };

Damage damage_of(std::string_view check_name) {
  const Check* check = find_check(check_name);
  const auto is_among = [&](std::initializer_list<Rule*> rules) {
    return check != nullptr && std::ranges::count(rules, check->rule) > 0;
  };
  using namespace checks;
  if (is_among({link_flapping, link_errors, link_ber, cable_alarm, roce_pause_storm, roce_switch_mismatch}))
    return Damage::weakens_link;
  if (is_among({partition_mismatch, route_broken, sm_missing, duplicate_address, roce_no_v2_gid, arp_ambiguous}))
    return Damage::blocks;
  if (is_among({link_down, device_unresponsive, port_down})) return Damage::breaks_link;
  return is_among({adapter_missing, adapter_unusable, adapter_fault, pcie_errors}) ? Damage::breaks_adapter
                                                                                   : Damage::none;
}

Cause cause_of(Damage damage) {
  if (damage == Damage::blocks) return Cause::unreachable;
  return damage == Damage::breaks_adapter ? Cause::adapter : Cause::link;
}

bool is_link_down(const Event& event) {
  return event.type == event_type::kLinkDown || event.type == event_type::kLinkBounced;
}

struct Evidence {
  // What breaks a link is proof anywhere on the way. Errors are proof only at the ends, since some cable on the many
  // paths of a large fabric always has them.
  bool is_proof() const {
    return damage >= Damage::blocks ? !is_other_rail : damage == Damage::weakens_link && is_at_an_end;
  }
  auto weight() const {
    return std::tuple(is_proof(), damage, is_at_an_end, suspect.exposure == Exposure::direct, -distance);
  }

  Suspect suspect{};
  Damage damage = Damage::none;  // At the time of the crash.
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
    result_ = {meaning.cause, meaning.confidence, "", std::string(meaning.advice), ends_.peer_name};
    const std::string adapter(trim(ends_.own.host + " " + (error_ != nullptr ? error_->device : "")));
    result_.summary = fmt::format(
        fmt::runtime(meaning.summary), fmt::arg("host", ends_.own.host.empty() ? "one host" : ends_.own.host),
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

  std::string in_readers_zone(WallTime time) const {
    return crash_.zone ? format_rfc3339(time + *crash_.zone).substr(0, 19).replace(10, 1, " ") : format_local(time);
  }

  Evidence& evidence_at(const Place& place, Exposure exposure) {
    // Some cable of a large job always has errors.
    const bool is_at_an_end =
        !crash_.is_of_whole_job() && (ends_.has(ends_.own.used, place) || ends_.has(ends_.peer.used, place));
    const Evidence fresh{{place, world_.serial_number_at(place), exposure},
                         Damage::none,
                         is_at_an_end,
                         !ends_.has(ends_.own.used, place) && !is_at_an_end && ends_.has(ends_.own.adapters, place)};
    Evidence& evidence = evidence_.try_emplace(place.key(), fresh).first->second;
    evidence.is_own = place.is_local();
    if (evidence.is_own) evidence.suspect.place.name = state::own_host_name();
    return evidence;
  }

  void add_event(const Event& event, const Reach::Hosts& hosts) {
    const bool is_of_a_finding = !event.check.empty();
    const bool is_lost_switch =
        event.type == event_type::kDeviceVanished && event.place.guid != 0 && !ends_.has(hosts.adapters, event.place);
    if (is_of_a_finding ? damage_of(event.check) == Damage::none
                        : !event_type::is_of_link(event.type) && !is_lost_switch)
      return;
    std::optional<Exposure> exposure = judge_.reach().exposure_of(hosts, event.place);
    if (!exposure && (ends_.has(ends_.own.adapters, event.place) || ends_.has(ends_.peer.adapters, event.place)))
      exposure = Exposure::direct;

    if (!exposure) return;
    Evidence& evidence = evidence_at(event.place, *exposure);
    evidence.suspect.events.push_back(event);
    // A link that was still up when it was read after the crash went down later, as in a reboot after the job.
    if (event.time > crash_.time + crash_.slack + (event.type == event_type::kLinkBounced ? 6min : 2min)) return;
    if (event.time < crash_.earliest()) return;  // The job has survived it.
    const bool has_stood = event.type == event_type::kFindingRaised || damage_of(event.check) == Damage::weakens_link;
    if (is_link_down(event) || is_lost_switch) {
      evidence.damage = std::max(evidence.damage, Damage::breaks_link);
    } else if (has_stood) {
      evidence.damage = std::max(evidence.damage, damage_of(event.check));
    }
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
        (!ends_.has(ends_.own.used, event.place) && !ends_.has(ends_.peer.used, event.place)))
      return;
    other_zone_rest_ = rest;
    other_zone_ = fmt::format(
        "the log's time has no zone, and {} went down at {}, which is that time {} h {}; if the log is from such a "
        "zone, give --at={}",
        event.place.brief(), in_readers_zone(event.time), std::chrono::abs(shift).count(),
        shift > 0h ? "later" : "earlier", format_rfc3339(crash_.time + shift));
  }

  void add_finding(const Finding& finding) {
    Damage damage = damage_of(finding.check);
    if (damage == Damage::none) return;
    // The job has not used a link that was down all along. One that went down in time has its event.
    if (damage == Damage::breaks_link && finding.since < crash_.earliest()) return;
    if (finding.since > crash_.time + crash_.slack + 2min) damage = Damage::none;
    Evidence& evidence = evidence_at(finding.place, finding.exposure.value_or(Exposure::direct));
    evidence.suspect.findings.push_back(finding);
    evidence.damage = std::max(evidence.damage, damage);
  }

  std::string why_ends_are_unknown() const {
    if (!world_.topology && !world_.cluster) return "no fabric was read";
    if (!crash_.is_of_whole_job()) return "not both ends of the connection were found on the fabric";
    if (crash_.nodes.empty()) return "the job's nodes are not known; --job or --nodes names them";
    return "not all of the job's nodes were found on the fabric";
  }

  void gather_evidence() {
    std::vector<std::string> places;
    for (const Guid guid : ends_.adapters_in_question(/*on_every_rail=*/true)) places.push_back(format_guid(guid));
    if (const auto scope = judge_.scope_of(join(places, ","))) result_.verdict = judge_.judge(*scope);
    if (!ends_.are_both_known())
      add_doubt(world_.topology ? DoubtCode::unknown_place : DoubtCode::fabric_unread, why_ends_are_unknown());
    if ((ends_.are_both_known() || !own_ports_in_use().empty()) && !was_watched()) {
      add_doubt(DoubtCode::not_watched,
                "nobody was watching the fabric for some or all of the 30 s before " + in_readers_zone(crash_.time));
    }
    const Reach::Hosts hosts = judge_.reach().prepare(ends_.adapters_in_question(/*on_every_rail=*/false));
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
      if (cable.own().record->is_needed && (ends_.has(ends_.own.used, place) || ends_.has(ends_.peer.used, place)))
        ports.push_back(place.brief());
    }
    return ports;
  }

  void describe_own_view() {
    const std::vector<std::string> ports = own_ports_in_use();
    if (ports.empty()) return;
    std::string_view seen = "did not go down, and had no errors";
    if (result_.has_proof || !evidence_.empty()) seen = "is among the suspects";
    if (!was_watched()) seen = "was not watched at that time";
    result_.own_view = fmt::format("On {}, {} {}.", state::own_host_name(), join_some(ports), seen);
    if (!result_.has_proof && (result_.cause == Cause::no_answer || crash_.is_of_whole_job()))
      result_.summary += " " + result_.own_view;
  }

  void add_doubt(DoubtCode code, std::string message) {
    result_.verdict.doubts.insert(result_.verdict.doubts.begin(), {code, {}, std::move(message)});
    result_.verdict.status = worse_of(result_.verdict.status, Status::unknown);
  }

  // A failed transfer is reported up to half a minute after its cause.
  bool was_watched() const {
    for (const FailedEnd* end : {&ends_.own, &ends_.peer}) {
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
        return entry.second.damage == Damage::breaks_link && ends_.has({adapter}, entry.second.suspect.place);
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
      return !any->suspect.place.port && any->damage == Damage::breaks_link;
    };
    std::ranges::sort(ranked, std::greater<>(),
                      [&](const Evidence* any) { return std::pair(is_dead_switch(any), any->weight()); });
    if (const auto gone = std::ranges::find_if(ends_.job, [&](const FailedEnd& host) { return has_gone_down(host); });
        gone != ends_.job.end())
      ends_.peer = *gone;
    const bool has_peer_gone = has_gone_down(ends_.peer);
    const Evidence* proof = !ranked.empty() && ranked.front()->is_proof() ? ranked.front() : nullptr;
    const Cause by_log = result_.cause;
    const bool asks_fabric =
        by_log == Cause::no_answer || (crash_.is_of_whole_job() && (error_ != nullptr || !crash_.nodes.empty()));
    if (by_log == Cause::link && proof != nullptr && !ends_.has(ends_.own.used, proof->suspect.place) &&
        !is_dead_switch(proof))
      proof = nullptr;
    if (by_log == Cause::unreachable && !crash_.reading.meaning.is_open && proof != nullptr &&
        proof->damage == Damage::weakens_link)
      proof = nullptr;
    result_.has_proof = has_peer_gone || proof != nullptr;
    if (has_peer_gone && (proof == nullptr || !is_dead_switch(proof))) {
      result_.cause = Cause::peer_process;
      result_.confidence = Confidence::high;
      result_.summary =
          fmt::format("The host {} went down: all {} of its links went down together, which no cable can cause.",
                      ends_.peer.host, ends_.peer.adapters.size());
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
    result_.cause = cause_of(proof.damage);
    const bool is_certain =
        proof.damage >= Damage::breaks_link && proof.is_at_an_end && crash_.time_source != Crash::TimeSource::now;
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
      const char* probably = result_.confidence == Confidence::high ? "" : "probably ";
      const std::string host = is_own ? suspect.place.name + " " : "";
      const std::string fault = finding != nullptr ? finding->summary() : nearest->summary + cable;
      result_.summary = fmt::format("It was {}the network: {}{}.", probably, host, fault);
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
    if (!doubts.empty()) {
      result_.summary += fmt::format(" The fabric is not cleared, since {}.", doubts.front().message);
    } else if (has_suspects) {
      result_.summary += " Nothing on the fabric proves a fault at that time, but it has the suspects below.";
    } else {
      result_.summary +=
          " The fabric was watched, and no link of these hosts or between them went down or had errors. "
          "So look at the processes first.";
    }
  }

  void name_suspects_of_the_log() {
    if (error_ == nullptr || result_.cause == Cause::unknown) return;
    const bool is_of_peer =
        result_.cause == Cause::no_answer || (result_.cause == Cause::peer_process && crash_.reading.meaning.is_open);
    const auto index = result_.cause == Cause::link && ends_.own.used.size() == 1 && world_.topology
                           ? world_.topology->find(ends_.own.used.front())
                           : std::nullopt;
    if (const Device* adapter = index ? &world_.topology->devices[*index] : nullptr;
        adapter != nullptr && !adapter->ports.empty() && adapter->ports.front().has_peer()) {
      const Port& port = adapter->ports.front();
      const Place cable = place_of_cable(*adapter, port.number, world_.topology->devices[port.peer], port.peer_port);
      result_.suspects.push_back({cable, world_.serial_number_at(cable), Exposure::direct});
    } else if (is_of_peer && !result_.peer.empty()) {
      result_.suspects.push_back({Place{.name = result_.peer}});
    } else if (!is_of_peer && !(ends_.own.host + error_->device).empty()) {
      result_.suspects.push_back({Place{.name = ends_.own.host, .device = error_->device}});
    }
  }

  const Crash& crash_;
  const formats::LogEntry* error_;
  const state::World& world_;
  const state::EventList& past_;
  Judge judge_;
  FailedEnds ends_{crash_, world_, judge_};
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
