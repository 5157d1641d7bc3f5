#include "infiniband_exporter/analysis/explanation.h"

#include <fmt/format.h>

#include "infiniband_exporter/analysis/audit.h"
#include "infiniband_exporter/analysis/runbook.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/state/local_cables.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {
namespace {

// How a fault can end a connection. A slow or a congested link does not.
enum class Blow : std::uint8_t { none, weakens_link, blocks, breaks_link, breaks_adapter };

Blow blow_of(std::string_view check_name) {
  const Check* check = find_check(check_name);
  const auto is_among = [&](std::initializer_list<Rule*> rules) {
    return check != nullptr && std::ranges::count(rules, check->rule) > 0;
  };
  using namespace checks;
  if (is_among({link_flapping, link_errors, link_ber, cable_alarm, roce_pause_storm, roce_switch_mismatch}))
    return Blow::weakens_link;
  if (is_among({partition_mismatch, route_broken, sm_missing, duplicate_address, roce_no_v2_gid, arp_ambiguous}))
    return Blow::blocks;
  if (is_among({link_down, device_unresponsive, port_down})) return Blow::breaks_link;
  return is_among({adapter_missing, adapter_unusable, adapter_fault, pcie_errors}) ? Blow::breaks_adapter : Blow::none;
}

bool is_fall(const Event& event) {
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
  bool is_proof() const { return blow >= Blow::blocks ? !is_other_rail : blow == Blow::weakens_link && is_at_an_end; }
  auto weight() const {
    return std::tuple(is_proof(), blow, is_at_an_end, suspect.exposure == Exposure::direct, -distance);
  }

  Suspect suspect{};
  Blow blow = Blow::none;  // At the time of the crash.
  bool is_at_an_end = false;
  bool is_other_rail = false;
  WallTime::duration distance = WallTime::duration::max();  // In time, of its nearest event.
};

class Explainer {
 public:
  Explainer(const Crash& crash, const Situation& situation, const state::EventList& past)
      : crash_(crash), error_(crash.reading.first), world_(*situation.world), past_(past), judge_(situation) {}

  Explanation explain() {
    const Meaning& meaning = crash_.reading.meaning;
    result_ = {meaning.cause, meaning.confidence, "", std::string(meaning.advice), crash_.reading.peer};
    if (error_ != nullptr) find_ends();
    const std::string adapter(trim(own_.host + " " + (error_ != nullptr ? error_->device : "")));
    result_.summary =
        fmt::format(fmt::runtime(meaning.summary), fmt::arg("host", own_.host.empty() ? "one host" : own_.host),
                    fmt::arg("adapter", adapter.empty() ? "one host" : adapter), fmt::arg("peer", describe_peer()));
    if (const std::size_t count = crash_.reading.hosts_naming_peer; count > 2 && crash_.reading.is_open)
      result_.summary += fmt::format(" {} hosts name this peer.", count);
    gather_evidence();
    if (crash_.reading.is_open || meaning.cause == Cause::unreachable) conclude();
    tell_own_view();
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
    return places ? places->guids() : std::vector<Guid>();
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

  bool knows_both_ends() const {
    return !own_.adapters.empty() && (!peer_.adapters.empty() || crash_.reading.meaning.cause == Cause::link);
  }

  bool has(const std::vector<Guid>& adapters, const Place& place) const {
    const state::AdapterRecord* own = place.is_local() ? world_.host->find_adapter(place.device) : nullptr;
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
    const bool is_at_an_end = has(own_.used, place) || has(peer_.used, place);
    const Evidence fresh{{place, world_.serial_number_at(place), exposure},
                         Blow::none,
                         is_at_an_end,
                         !is_at_an_end && has(own_.adapters, place)};
    Evidence& evidence = evidence_.try_emplace(place.key(), fresh).first->second;
    if (place.is_local()) evidence.suspect.place.name = state::own_host_name();
    return evidence;
  }

  void add_event(const Event& event, const Reach::Hosts& hosts) {
    const bool is_of_a_finding = !event.check.empty();
    const bool is_lost_switch =
        event.type == event_type::kDeviceVanished && event.place.guid != 0 && !has(hosts.adapters, event.place);
    if (is_of_a_finding ? blow_of(event.check) == Blow::none : !event_type::is_of_link(event.type) && !is_lost_switch)
      return;
    std::optional<Exposure> exposure = judge_.reach().exposure_of(hosts, event.place);
    if (!exposure && (has(own_.adapters, event.place) || has(peer_.adapters, event.place))) exposure = Exposure::direct;

    if (!exposure) return;
    Evidence& evidence = evidence_at(event.place, *exposure);
    evidence.suspect.events.push_back(event);
    // A link that was still up when it was read after the crash fell later, as in a reboot after the job.
    if (event.time > crash_.time + (event.type == event_type::kLinkBounced ? 6min : 2min)) return;
    const bool has_stood = event.type == event_type::kFindingRaised || blow_of(event.check) == Blow::weakens_link;
    evidence.blow = std::max(evidence.blow, is_fall(event) || is_lost_switch ? Blow::breaks_link
                                            : has_stood                      ? blow_of(event.check)
                                                                             : Blow::none);
    evidence.distance = std::min(evidence.distance, std::chrono::abs(event.time - crash_.time));
  }

  void add_finding(const Finding& finding) {
    Blow blow = blow_of(finding.check);
    if (blow == Blow::none) return;
    // The job has not used a link that was down all along. One that fell in time has its event.
    if (blow == Blow::breaks_link && finding.since < crash_.earliest()) return;
    if (finding.since > crash_.time + 2min) blow = Blow::none;
    Evidence& evidence = evidence_at(finding.place, finding.exposure.value_or(Exposure::direct));
    evidence.suspect.findings.push_back(finding);
    evidence.blow = std::max(evidence.blow, blow);
  }

  void gather_evidence() {
    std::vector<std::string> places;
    for (const Guid guid : adapters_in_question(/*on_every_rail=*/true)) places.push_back(format_guid(guid));
    if (const auto scope = judge_.scope_of(join(places, ","))) result_.verdict = judge_.judge(*scope);
    if (!knows_both_ends()) {
      add_doubt(world_.topology ? DoubtCode::unknown_place : DoubtCode::fabric_unread,
                world_.topology ? "not both ends of the connection were found on the fabric" : "no fabric was read");
    }
    if ((knows_both_ends() || !own_ports_in_use().empty()) && !was_watched()) {
      add_doubt(DoubtCode::not_watched,
                "nobody was watching the fabric for some or all of the 30 s before " + format_local(crash_.time));
    }
    const Reach::Hosts hosts = judge_.reach().prepare(adapters_in_question(/*on_every_rail=*/false));
    for (const Event& event : places.empty() ? std::span<const Event>() : past_.events) add_event(event, hosts);
    for (const Finding& finding : result_.verdict.findings) add_finding(finding);
    for (const SilencedFinding& silenced : result_.verdict.silenced) add_finding(silenced.finding);
  }

  // Without a fabric, this host's own ports are all that can be seen of the connection.
  std::vector<std::string> own_ports_in_use() const {
    std::vector<std::string> ports;
    for (const state::LocalCable& cable :
         world_.topology ? std::vector<state::LocalCable>() : state::local_cables(world_)) {
      if (cable.port_record->is_vital && (has(own_.used, cable.place) || has(peer_.used, cable.place)))
        ports.push_back(cable.place.brief());
    }
    return ports;
  }

  void tell_own_view() {
    const std::vector<std::string> ports = own_ports_in_use();
    if (ports.empty()) return;
    result_.own_view = fmt::format("On {}, {} {}.", state::own_host_name(), join_some(ports),
                                   !was_watched()                            ? "was not watched at that time"
                                   : result_.has_proof || !evidence_.empty() ? "is among the suspects"
                                                                             : "did not fall, and had no errors");
    if (!result_.has_proof && result_.cause == Cause::no_answer) result_.summary += " " + result_.own_view;
  }

  void add_doubt(DoubtCode code, std::string message) {
    result_.verdict.doubts.insert(result_.verdict.doubts.begin(), {code, {}, std::move(message)});
    result_.verdict.status = worse_of(result_.verdict.status, Status::unknown);
  }

  // A failed transfer is reported up to half a minute after its cause.
  bool was_watched() const {
    return std::ranges::any_of(past_.vigils, [&](const state::Vigil& vigil) {
      return vigil.from <= crash_.time - 30s && vigil.to >= crash_.time - 1s;
    });
  }

  // One cable cannot take all links of a host down.
  bool has_gone_down(const FailedEnd& end) const {
    const auto has_fallen = [&](Guid adapter) {
      return std::ranges::any_of(evidence_, [&](const auto& entry) {
        return entry.second.blow == Blow::breaks_link && has({adapter}, entry.second.suspect.place);
      });
    };
    return end.adapters.size() > 1 && std::ranges::all_of(end.adapters, has_fallen);
  }

  void conclude() {
    constexpr std::size_t kMostSuspects = 5;
    std::vector<Evidence*> ranked;
    ranked.reserve(evidence_.size());
    for (auto& [key, evidence] : evidence_) ranked.push_back(&evidence);
    // A switch that has died accounts for its links.
    const auto is_dead_switch = [](const Evidence* any) {
      return !any->suspect.place.port && any->blow == Blow::breaks_link;
    };
    std::ranges::sort(ranked, std::greater<>(),
                      [&](const Evidence* any) { return std::pair(is_dead_switch(any), any->weight()); });
    const bool has_peer_gone = has_gone_down(peer_);
    const Evidence* proof = !ranked.empty() && ranked.front()->is_proof() ? ranked.front() : nullptr;
    const Cause by_log = result_.cause;
    if (by_log == Cause::link && proof != nullptr && !has(own_.used, proof->suspect.place) && !is_dead_switch(proof))
      proof = nullptr;
    if (by_log == Cause::unreachable && !crash_.reading.is_open && proof != nullptr &&
        proof->blow == Blow::weakens_link)
      proof = nullptr;
    result_.has_proof = has_peer_gone || proof != nullptr;
    if (has_peer_gone && (proof == nullptr || !is_dead_switch(proof))) {
      std::tie(result_.cause, result_.confidence) = std::pair(Cause::peer_process, Confidence::high);
      result_.summary =
          fmt::format("The host {} went down: all {} of its links fell together, which no cable can cause.", peer_.host,
                      peer_.adapters.size());
      result_.advice = "Find out from its console or its kernel log why it crashed or was rebooted.";
      return;
    }
    if (proof != nullptr) {
      blame(*proof);
    } else if (by_log == Cause::no_answer) {
      tell_of_no_proof(!ranked.empty());
    }
    if (proof == nullptr && by_log != Cause::no_answer) return;
    for (const Evidence* evidence : std::span(ranked).first(std::min(ranked.size(), kMostSuspects)))
      result_.suspects.push_back(evidence->suspect);
  }

  void blame(const Evidence& proof) {
    const Suspect& suspect = proof.suspect;
    const auto fall = std::ranges::find_if(suspect.events, is_fall);
    const Finding* finding = suspect.findings.empty() ? nullptr : &suspect.findings.front();
    const std::string cable = suspect.serial_number.empty() ? "" : fmt::format(" (cable {})", suspect.serial_number);
    result_.cause = proof.blow == Blow::blocks           ? Cause::unreachable
                    : proof.blow == Blow::breaks_adapter ? Cause::adapter
                                                         : Cause::link;
    const bool is_certain =
        proof.blow >= Blow::breaks_link && proof.is_at_an_end && crash_.time_source != Crash::TimeSource::now;
    result_.confidence =
        is_certain || crash_.reading.meaning.cause == Cause::link ? Confidence::high : Confidence::medium;
    if (fall != suspect.events.end()) {
      result_.summary = fmt::format(
          "It was the network: the link {}{}{} was seen to go down at {}.", suspect.place.brief(), cable,
          suspect.exposure == Exposure::path ? ", on a path between the two hosts," : "", format_local(fall->time));
      result_.advice = fmt::format(
          "Reseat that cable, and replace it if it has fallen before; `infiniband_exporter links --match={}/{}`{} "
          "tells.",
          suspect.place.is_local() ? suspect.place.device : format_guid(suspect.place.guid),
          suspect.place.port.value_or(0), suspect.place.is_local() ? " on " + suspect.place.name : "");
    } else {
      result_.summary =
          fmt::format("It was {}the network: {}.", result_.confidence == Confidence::high ? "" : "probably ",
                      (suspect.place.is_local() ? suspect.place.name + " " : "") +
                          (finding != nullptr ? finding->summary() : suspect.events.front().summary + cable));
      const std::string& check = finding != nullptr ? finding->check : suspect.events.front().check;
      result_.advice = advice_for(check.empty() ? check_of(checks::device_unresponsive).name : check);
    }
  }

  void tell_of_no_proof(bool has_suspects) {
    const std::vector<Doubt>& doubts = result_.verdict.doubts;
    if (crash_.job_started_at && crash_.time - *crash_.job_started_at < 2min && crash_.time >= *crash_.job_started_at)
      result_.summary +=
          " The job had only just begun, so the two may never have reached each other: check the GID index, the routes "
          "between the rails, and the partition.";
    result_.summary += !doubts.empty() ? fmt::format(" The fabric is not cleared, since {}.", doubts.front().message)
                       : has_suspects
                           ? " Nothing on the fabric proves a fault at that time, but it has the suspects below."
                           : " The fabric was watched, and no link of these hosts or between them fell or had errors. "
                             "So look at the peer's process first.";
  }

  void name_suspects_of_the_log() {
    if (error_ == nullptr || result_.cause == Cause::unknown) return;
    const bool is_of_peer =
        result_.cause == Cause::no_answer || (result_.cause == Cause::peer_process && crash_.reading.is_open);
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
  const formats::LogError* error_;
  const state::World& world_;
  const state::EventList& past_;
  Judge judge_;
  FailedEnd own_;
  FailedEnd peer_;
  std::map<Place::Key, Evidence> evidence_;
  Explanation result_;
};

}  // namespace

Explanation explain(const Crash& crash, const Situation& situation, const state::EventList& past) {
  return Explainer(crash, situation, past).explain();
}

}  // namespace ibx::analysis
