#include "infiniband_exporter/analysis/cluster/placement.h"

#include <set>

#include "infiniband_exporter/analysis/cluster/neighbors.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

using state::Member;
using state::MemberPort;
using state::MemberReport;

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.front() != '-' && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  });
}

std::string first_label(std::string_view name) { return to_lower(name.substr(0, name.find('.'))); }

std::string address_in_url(std::string_view typed) {
  return std::string(typed.starts_with('[') ? typed.substr(1, typed.find(']') - 1) : typed.substr(0, typed.rfind(':')));
}

class Placer {
 public:
  Placer(const state::World& world, Trust trust) : world_(world), trusts_all_(trust == Trust::everything) {
    for (const Member& member : world.members()) earlier_.emplace(member.url, &member);
    for (const Device& device : world.fabric_devices())
      names_on_fabric_.insert(first_label(device.is_switch() ? device.name : device.host_name()));
  }

  ClusterRound place(std::vector<MemberReply> replies) {
    std::vector<Member>& members = round_.cluster.members;
    for (const MemberReply& reply : replies) {
      members.push_back(earlier_.contains(reply.url) ? *earlier_.at(reply.url) : Member{reply.url});
      for (const MemberPort& port :
           reply.answer ? std::span(reply.answer->report.ports) : std::span<const MemberPort>())
        ++claims_[port.place.guid];
    }
    name_members(replies);
    for (std::size_t at = 0; at < replies.size(); ++at) {
      Member& member = members[at];
      member.failure = replies[at].answer ? "" : replies[at].answer.error().message;
      if (!replies[at].answer) continue;
      place_answer(member, *replies[at].answer);
      member.report = std::make_shared<const MemberReport>(std::move(replies[at].answer->report));
      member.answered_at = world_.time;
    }
    round_.cluster.index();
    const bool is_same = world_.cluster && world_.cluster->fingerprint == round_.cluster.fingerprint &&
                         world_.cluster->members.front().answered_at;
    round_.cluster.misplaced_rails =
        is_same ? world_.cluster->misplaced_rails : find_misplaced_rails(round_.cluster, world_.wall_time);
    return std::move(round_);
  }

 private:
  // The name in the URL is the one that the user knows, and Slurm. Only for an address does the daemon's own stand in,
  // and it cannot take one that another member has.
  void name_members(const std::vector<MemberReply>& replies) {
    std::vector<Member>& members = round_.cluster.members;
    std::vector<std::string> chosen(members.size());
    const auto choose = [&](auto name_for) {
      for (std::size_t at = 0; at < members.size(); ++at) {
        const std::string name = chosen[at].empty() ? name_for(replies[at], members[at]) : "";
        if (!name.empty() && names_.insert(to_lower(name)).second) chosen[at] = name;
      }
    };
    const auto own_name = [](const MemberReply& reply) {
      const std::string name = reply.answer ? reply.answer->own_name.substr(0, reply.answer->own_name.find('.')) : "";
      return is_plain_name(name) && name_in_url(reply.typed_name).empty() ? name : "";
    };
    choose([](const MemberReply& reply, const Member& /*member*/) { return name_in_url(reply.typed_name); });
    choose([&](const MemberReply& reply, const Member& member) {
      return !reply.answer || own_name(reply) == member.name ? member.name : "";
    });
    choose([&](const MemberReply& reply, const Member& /*member*/) { return own_name(reply); });
    if (trusts_all_)
      choose([](const MemberReply& reply, const Member& /*member*/) { return address_in_url(reply.typed_name); });
    choose([](const MemberReply& reply, const Member& /*member*/) { return reply.typed_name; });
    for (std::size_t at = 0; at < members.size(); ++at)
      members[at].name = chosen[at].empty() ? members[at].url : chosen[at];
  }

  const Identity* identity_on_fabric(Guid guid) const {
    if (const auto index = world_.topology ? world_.topology->find(guid) : std::nullopt)
      return &world_.topology->devices[*index];
    const VanishedDevice* vanished = world_.departures->find_device(guid);
    return vanished != nullptr ? &vanished->identity : nullptr;
  }

  // The fabric names it after this host, or after none while no other member claims it. "gpu1-mgmt" is gpu1.
  bool owns(const Member& member, Guid guid) const {
    const Identity* adapter = identity_on_fabric(guid);
    if (adapter == nullptr || adapter->is_switch()) return trusts_all_ && guid != 0 && !is_made_up(guid);
    const std::string host = first_label(adapter->host_name());
    const std::string name = to_lower(member.name);
    if (host.empty()) return claims_.contains(guid) && claims_.at(guid) == 1;
    return name == host || (name.starts_with(host + "-") && !names_.contains(host));
  }

  void add_switch_port(Place& place) const {
    const auto index = world_.topology ? world_.topology->find(place.guid) : std::nullopt;
    const Port* port = index ? world_.topology->devices[*index].find_port(place.port.value_or(0)) : nullptr;
    Place cable = port != nullptr ? world_.place_at(*index, *port).far_end() : Place();
    for (const LostLink& lost : index ? std::span<const LostLink>() : std::span(world_.departures->links)) {
      if (const Identity* near = lost.peer.guid == place.guid ? identity_on_fabric(lost.guid) : nullptr)
        cable = place_of(*near, lost.port);
    }
    place.peer_guid = cable.guid;
    place.peer_port = cable.port;
    place.peer = cable.name;
    place.peer_port_label = cable.port_label;
    place.peer_has_namesake = cable.has_namesake;
  }

  void place_port(const Member& member, MemberPort& port) const {
    Place& place = port.place;
    place.name = member.name;
    place.peer_is_switch = true;
    if (!port.is_ethernet && owns(member, place.guid)) return add_switch_port(place);
    place.guid =
        made_up_guid(MadeUp::adapter, fmt::format("{} {}", member.name, place.is_member ? place.netdev : place.device));
    place.peer_port.reset();
    if (!port.is_ethernet) place.peer.clear();
    // A neighbour with the name of a host would put this one's findings into that host's verdict.
    const std::string neighbor = first_label(place.peer);
    const bool is_switch = !neighbor.empty() && !names_.contains(neighbor) && !names_on_fabric_.contains(neighbor);
    place.peer_guid = is_switch ? made_up_guid(MadeUp::ethernet_switch, place.peer) : 0;
  }

  // Of what a host says of a place, only its adapter, port and interface count.
  static Place place_in_host(const Member& member, const MemberReport& report, const Place& given) {
    Place place{.guid = member.guid(),
                .port = given.port,
                .name = member.name,
                .device = given.device,
                .netdev = given.netdev,
                .is_member = given.is_member,
                .is_whole_host = given.is_whole_host};
    const auto fit = [&](const MemberPort& port) {
      return std::tuple(port.place.device == given.device, port.place.port == given.port,
                        port.place.netdev == given.netdev);
    };
    const auto port = std::ranges::max_element(report.ports, {}, fit);
    if (port == report.ports.end() || port->place.device != given.device) return place;
    const Place& known = port->place;
    place.guid = known.guid;
    if (known.port != given.port || (known.is_member && known.netdev != given.netdev)) return place;
    place.peer_guid = known.peer_guid;
    place.peer_port = known.peer_port;
    place.peer = known.peer;
    place.peer_port_label = known.peer_port_label;
    place.peer_is_switch = known.peer_is_switch;
    place.peer_has_namesake = known.peer_has_namesake;
    return place;
  }

  bool speaks_for(const MemberReport& report, const Place& place) const {
    if (trusts_all_ || !report.shard) return trusts_all_;
    return !place.is_in_a_host() && !is_made_up(place.guid) &&
           (place.guid != 0 ? report.shard->owns(place.guid) : report.shard->reports_whole_fabric());
  }

  // False if the member has no say there.
  bool place_finding(const Member& member, const MemberReport& report, Finding& finding) const {
    finding.since = std::max(kEarliestDate, std::min(finding.since, world_.wall_time));
    if (!finding.place.is_local()) return speaks_for(report, finding.place);
    finding.reporting_end = finding.is_on_ethernet ? 0 : finding.place.guid;
    finding.place = place_in_host(member, report, finding.place);
    finding.lost_host.clear();
    finding.cut_off.clear();
    finding.also_at.clear();
    for (const MemberPort& port : report.ports) {
      if (finding.place.guid == member.guid() ||
          (port.place.device == finding.place.device && !finding.place.is_member))
        finding.also_at.push_back(port.place.guid);
    }
    std::erase(finding.also_at, finding.place.guid);
    return true;
  }

  void note_ending(const Member& member, MemberReport& report, const Event& event) const {
    constexpr std::array kReasons{EndReason::repaired, EndReason::superseded, EndReason::replaced,
                                  EndReason::retired,  EndReason::expired,    EndReason::disabled};
    const auto* reason = std::ranges::find(kReasons, event.reason, [](EndReason any) { return to_string(any); });
    // An event does not say whether its interface is a bond's member, or its place a whole host.
    for (const Finding& earlier :
         reason != kReasons.end() ? std::span(member.report->findings) : std::span<const Finding>()) {
      const Place& place = earlier.place;
      if (earlier.check == event.check && place.device == event.place.device && place.port == event.place.port &&
          (place.is_in_a_host() || place.guid == event.place.guid))
        report.ended[earlier.key()] = *reason;
    }
  }

  void place_event(const Member& member, MemberReport& report, Event event) {
    using namespace event_type;
    if (event.type == kFindingCleared) return note_ending(member, report, event);
    if (event.type == kFindingRaised || event.type == kExporterStarted || std::ranges::count(kAll, event.type) == 0)
      return;
    if (!event.place.is_local() && !speaks_for(report, event.place)) return;
    if (event.place.is_local()) {
      event.place.is_member = std::ranges::any_of(report.ports, [&](const MemberPort& port) {
        return port.place.is_member && port.place.netdev == event.place.netdev;
      });
      event.place = place_in_host(member, report, event.place);
      event.summary.insert(0, member.name + " ");
      if (is_of_link(event.type) && !is_made_up(event.place.guid)) return;  // The fabric has reported it.
    }
    event.time = std::clamp(event.time, world_.wall_time - 24h, world_.wall_time);
    if (event.type == kLinkDown || event.type == kLinkBounced) add_note(report, event.place, {.downs = 1});
    round_.events.push_back(std::move(event));
  }

  void add_note(const MemberReport& report, const Place& place, state::LinkValues values) {
    state::LinkNote& note =
        round_.notes.emplace_back(state::make_link_note(world_, place, world_.time, std::move(values)));
    const auto port =
        std::ranges::find(report.ports, place.key(), [](const MemberPort& any) { return any.place.key(); });
    if (port != report.ports.end()) {
      note.serial_number = port->serial_number;
      note.part_number = port->part_number;
    }
  }

  void place_answer(const Member& member, MemberAnswer& answer) {
    MemberReport& report = answer.report;
    const Shard& ours = world_.watch.shard;
    const bool is_other_shard =
        report.shard && report.shard->count == ours.count && report.shard->number != ours.number;
    if (!trusts_all_ && !is_other_shard) report.shard.reset();
    for (MemberPort& port : report.ports) {
      place_port(member, port);
      const auto earlier = std::ranges::find(member.report->ports, port.place, &MemberPort::place);
      const bool has_new_errors =
          earlier != member.report->ports.end() && earlier->errors && port.errors > earlier->errors;
      if (has_new_errors && !port.is_on_fabric())
        add_note(report, port.place, {.errors = port.errors.value_or(0) - earlier->errors.value_or(0)});
    }
    bool has_lost_warning = false;
    std::erase_if(report.findings, [&](Finding& finding) {
      const bool is_kept = place_finding(member, report, finding);
      has_lost_warning = has_lost_warning || (!is_kept && finding.severity > Severity::info);
      return !is_kept;
    });
    std::erase_if(report.silenced, [&](auto& entry) { return !place_finding(member, report, entry.first); });
    if (has_lost_warning && !world_.topology)
      report.doubts.push_back({std::string(to_string(DoubtCode::fabric_unread)),
                               "it has findings about a fabric that this daemon does not read; ask it for those"});
    for (Event& event : answer.events) place_event(member, report, std::move(event));
  }

  const state::World& world_;
  const bool trusts_all_;
  std::map<std::string_view, const Member*> earlier_;  // By URL.
  std::set<std::string> names_;                        // These two are in lower case.
  std::set<std::string> names_on_fabric_;
  std::unordered_map<Guid, unsigned> claims_;
  ClusterRound round_;
};

}  // namespace

std::string name_in_url(std::string_view typed) {
  const std::string_view host = typed.substr(0, typed.rfind(':'));
  const bool is_address =
      host.find_first_not_of("0123456789.") == std::string_view::npos || host.starts_with('[') || host == "localhost";
  return is_address ? "" : std::string(host.substr(0, host.find('.')));
}

ClusterRound place_members(std::vector<MemberReply> replies, const state::World& world, Trust trust) {
  return Placer(world, trust).place(std::move(replies));
}

}  // namespace ibx::analysis
