#include "infiniband_exporter/analysis/cluster/join.h"

#include "infiniband_exporter/analysis/checks/consolidate.h"
#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/analysis/cluster/neighbors.h"
#include "infiniband_exporter/analysis/verdict/users.h"

namespace ibx::analysis {
namespace {

using state::Member;

class Joiner {
 public:
  Joiner(const state::World& world, const std::vector<Finding>& standing, Report& report)
      : world_(world), cluster_(*world.cluster), report_(report) {
    for (const Finding& finding : standing) {
      if (finding.is_joined && find_check(finding.check) != nullptr) standing_.emplace(finding.key(), &finding);
    }
  }

  void join() {
    for (const Finding& finding : report_.standing()) known_.insert(finding.key());
    add_each([](const Finding& finding) { return !finding.place.is_in_a_host(); });
    index_the_fabrics();
    find_hosts_that_are_off();
    add_each([](const Finding& finding) { return finding.place.is_in_a_host(); });
    for (Finding finding : cluster_.misplaced_rails) {
      if (const auto earlier = standing_.find(finding.key()); earlier != standing_.end())
        finding.since = earlier->second->since;
      add(std::move(finding), nullptr);
    }
    for (const Finding& folded : fold_switch_failures(report_.findings)) {
      known_.erase(folded.key());
      successors_[folded.key()] = folded.check;
    }
    for (const Finding& finding : report_.findings) known_.insert(finding.key());
    end_the_others();
    sort_findings(report_.findings);
    std::ranges::copy(cluster_.notes, std::back_inserter(report_.notes));
  }

 private:
  // Where a finding is in the report. The lists grow meanwhile.
  struct Position {
    bool is_silenced;
    std::size_t index;
  };

  Finding& at(Position position) {
    return position.is_silenced ? report_.silenced[position.index].finding : report_.findings[position.index];
  }

  template <class Takes>
  void add_each(Takes takes) {
    for (const Member& member : cluster_.members) {
      for (const Finding& finding : member.report->findings) {
        if (takes(finding) && !is_accounted_for(member, finding)) add(finding, nullptr);
      }
      for (const auto& [finding, rule] : member.report->silenced) {
        if (takes(finding)) add(finding, &rule);
      }
    }
  }

  void add(Finding finding, const formats::SilenceRule* own_rule) {
    if (!known_.insert(finding.key()).second) return;
    const state::ActiveSilence* silence = world_.silence_of(finding);
    if (silence == nullptr && own_rule == nullptr) return report_.findings.push_back(std::move(finding));
    report_.silenced.push_back({std::move(finding), silence != nullptr ? silence->rule : *own_rule});
  }

  void index_the_fabrics() {
    const auto index = [&](const Finding& finding, Position position) {
      if (finding.place.is_in_a_host()) return;
      const Guid adapter = finding.place.port ? finding.place.peer_guid : finding.place.guid;
      by_adapter_.emplace(check_of(finding).harm == Harm::subnet ? kWholeSubnet : adapter, position);
      for (const auto& [guid, name] : finding.cut_off) {
        by_adapter_.emplace(guid, position);
        by_name_.emplace(name, position);
      }
      if (!finding.lost_host.empty()) by_name_.emplace(finding.lost_host, position);
    };
    for (std::size_t number = 0; number < report_.findings.size(); ++number)
      index(report_.findings[number], {false, number});
    for (std::size_t number = 0; number < report_.silenced.size(); ++number)
      index(report_.silenced[number].finding, {true, number});
    by_adapter_.erase(0);
  }

  static bool says_link_is_down(const Finding& finding) {
    return check_of(finding).harm == Harm::rail || is_of(finding, checks::device_unresponsive) ||
           is_of(finding, checks::link_flapping);
  }

  void find_hosts_that_are_off() {
    const auto is_down = [&](const state::MemberPort& port) {
      const auto [first, last] = by_adapter_.equal_range(port.place.guid);
      return std::any_of(first, last, [&](const auto& entry) {
        return says_link_is_down(at(entry.second)) && !is_of(at(entry.second), checks::link_flapping);
      });
    };
    for (const Member& member : cluster_.members) {
      const auto& ports = member.report->ports;
      if (!member.is_answering() &&
          (by_name_.contains(member.name) || (!ports.empty() && std::ranges::all_of(ports, is_down))))
        report_.hosts_off.insert(member.guid());
    }
  }

  static bool accounts_for(const Finding& cause, const Finding& finding) {
    if (std::ranges::count(check_of(cause).supersedes, check_of(finding).rule) > 0) return true;
    return finding.place.port &&
           (cause.check == finding.check || (is_of(finding, checks::port_down) && says_link_is_down(cause)));
  }

  // The link has come up since the host answered.
  bool is_outdated(const Member& member, const Finding& finding) const {
    if (!is_of(finding, checks::port_down) || standing_.contains(finding.key()) || !world_.topology ||
        world_.swept_at <= member.answered_at)
      return false;
    const auto index = world_.topology->find(finding.place.guid);
    const Port* port = index ? world_.topology->devices[*index].find_port(finding.place.port.value_or(0)) : nullptr;
    return port != nullptr && port->has_peer() && !world_.is_down(*index, *port);
  }

  bool is_accounted_for(const Member& member, const Finding& finding) {
    if (!finding.place.is_in_a_host()) return false;
    const auto give_way = [&](std::string_view successor) {
      successors_.emplace(finding.key(), successor);
      return true;
    };
    if (report_.hosts_off.contains(member.guid())) return give_way("");
    const auto is_port_down = [](const Finding& any) { return is_of(any, checks::port_down); };
    if (is_of(finding, checks::ports_missing) && std::ranges::any_of(member.report->findings, is_port_down))
      return give_way("port_down");

    // A GUID that is only claimed lets the fabric's finding stand for the host's, and changes nothing in it.
    const bool is_confirmed = !is_made_up(finding.place.guid);
    std::vector<Position> near;
    for (const Guid guid :
         {is_confirmed ? finding.place.guid : finding.reporting_end, is_confirmed ? kWholeSubnet : 0}) {
      for (auto [entry, last] = by_adapter_.equal_range(guid); entry != last; ++entry) near.push_back(entry->second);
    }
    for (const std::string& name : {member.name, member.name + " " + finding.place.device}) {
      if (by_name_.contains(name) && !finding.is_on_ethernet) near.push_back(by_name_.at(name));
    }
    for (const Position position : near) {
      Finding& cause = at(position);
      if (!accounts_for(cause, finding) ||
          (!is_confirmed && cause.severity < std::min(finding.severity, Severity::warning)))
        continue;
      if (position.is_silenced && check_of(cause).harm == Harm::subnet) continue;
      if (is_confirmed && cause.place.port) cause.severity = std::max(cause.severity, finding.severity);
      if (std::ranges::count(cause.seen_by, member.name) == 0) cause.seen_by.push_back(member.name);
      add_users(cause, finding);
      return give_way(cause.check);
    }
    return is_outdated(member, finding);
  }

  // Only the member can say that its finding was repaired.
  EndReason why_it_ended(const Finding& finding) const {
    if (world_.has_just_forgotten(finding)) return EndReason::retired;
    const Member* host = finding.place.is_in_a_host() ? cluster_.member_at(finding.place.key().guid)
                                                      : cluster_.shard_of(finding.place.guid);
    const bool is_of_all_hosts = is_of(finding, checks::rail_mismatch)
                                     ? finding.place.is_in_a_host()
                                     : is_made_up(finding.place.guid) && !finding.place.is_in_a_host();
    if (is_of_all_hosts) return finding.place.is_in_a_host() ? EndReason::repaired : EndReason::superseded;
    if (host == nullptr) return EndReason::disabled;
    const auto ended = host->report->ended.find(finding.key());
    return ended != host->report->ended.end() ? ended->second : EndReason::expired;
  }

  void end_the_others() {
    for (const auto& [key, finding] : standing_) {
      if (known_.contains(key)) continue;
      const auto successor = successors_.find(key);
      report_.ended.push_back(successor != successors_.end()
                                  ? EndedFinding{*finding, EndReason::superseded, successor->second}
                                  : EndedFinding{*finding, why_it_ended(*finding)});
    }
  }

  static constexpr Guid kWholeSubnet = ~Guid{0};

  const state::World& world_;
  const state::Cluster& cluster_;
  Report& report_;
  std::map<Finding::Key, const Finding*> standing_;
  std::set<Finding::Key> known_;
  std::map<Finding::Key, std::string> successors_;
  std::multimap<Guid, Position> by_adapter_;  // These two have the fabric's findings.
  std::map<std::string, Position> by_name_;
};

}  // namespace

void join_members(const state::World& world, const std::vector<Finding>& standing, Report& report) {
  if (world.cluster) return Joiner(world, standing, report).join();
  for (const Finding& finding : standing) {
    if (finding.is_joined && world.watch.is_daemon) report.ended.push_back({finding, EndReason::disabled});
    if (finding.is_joined && !world.watch.is_daemon) report.dormant.push_back(finding);
  }
}

}  // namespace ibx::analysis
