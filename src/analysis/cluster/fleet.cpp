#include "infiniband_exporter/analysis/cluster/fleet.h"

#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/analysis/cluster/placement.h"
#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::analysis {
namespace {

void drop_doubts(DoubtCode code, answers::Verdict& verdict) {
  if (std::erase_if(verdict.doubt_details,
                    [&](const answers::Verdict::Doubt& doubt) { return doubt.code == to_string(code); }) == 0)
    return;
  verdict.doubts.clear();
  std::ranges::transform(verdict.doubt_details, std::back_inserter(verdict.doubts), &answers::Verdict::Doubt::message);
  verdict.conclusive = verdict.doubts.empty();
  if (verdict.status == Status::unknown && verdict.conclusive) verdict.status = Status::ok;
}

// What one daemon does not know, another may. Returns the places that none of them knows.
std::vector<std::string> settle_doubts(std::vector<FleetReply>& replies) {
  std::optional<std::set<std::string>> unknown;
  std::map<unsigned, std::set<unsigned>> shards;  // By their count.
  for (const FleetReply& reply : replies) {
    if (!reply.report) continue;
    const std::set<std::string> own(reply.report->unknown_places.begin(), reply.report->unknown_places.end());
    if (!unknown) unknown = own;
    std::erase_if(*unknown, [&](const std::string& place) { return !own.contains(place); });
    if (const auto& detail = reply.report->detail) shards[detail->shards].insert(detail->shard);
  }
  for (FleetReply& reply : replies) {
    if (!reply.report) continue;
    if (!reply.report->unknown_places.empty()) drop_doubts(DoubtCode::unknown_place, reply.report->verdict);
    const auto& detail = reply.report->detail;
    if (detail && shards[detail->shards].size() == detail->shards)
      drop_doubts(DoubtCode::other_shard, reply.report->verdict);
  }
  return unknown ? std::vector(unknown->begin(), unknown->end()) : std::vector<std::string>();
}

// A daemon's own answer, with what only the others show of its host.
void amend(answers::Report& report, const state::Member& member, const Verdict& joined) {
  report.host = member.name;
  report.url = member.url;
  report.detail.reset();
  for (answers::Finding& finding : report.verdict.silenced) finding.parts.reset();
  for (answers::Finding& finding : report.verdict.findings) finding.parts.reset();
  for (const Finding& finding : joined.findings) {
    if (is_of(finding, checks::rail_mismatch) && finding.place.host() == member.name) {
      report.verdict.findings.push_back(answer_of(finding));
      report.verdict.status = worse_of(report.verdict.status, Status::warning);
    }
    for (answers::Finding& own : is_made_up(finding.place.guid) && !finding.cut_off.empty()
                                     ? std::span(report.verdict.findings)
                                     : std::span<answers::Finding>()) {
      const std::string adapter = member.name + " " + own.place.device;
      own.folded =
          own.folded || (own.lacks_link && own.place.peer == finding.place.name &&
                         std::ranges::count(finding.cut_off, adapter, &std::pair<Guid, std::string>::second) > 0);
    }
  }
}

answers::Fleet::SwitchFailure switch_failure_of(const Finding& finding, const state::Cluster& cluster) {
  const answers::Finding answer = answer_of(finding);
  answers::Fleet::SwitchFailure failure{answer.check, answer.severity, finding.place.name, {},
                                        {},           answer.since,    answer.summary,     answer.advice};
  std::set<std::string> hosts;
  for (const Guid adapter : finding.also_at) {
    const state::Member* member = cluster.member_at(adapter);
    for (const state::MemberPort& port :
         member != nullptr ? std::span(member->report->ports) : std::span<const state::MemberPort>()) {
      if (port.place.guid != adapter || port.place.peer_guid != finding.place.guid) continue;
      hosts.insert(member->name);
      failure.ports.push_back(port.place.peer_port_label);
    }
  }
  std::ranges::sort(failure.ports, is_naturally_before);
  failure.hosts.assign(hosts.begin(), hosts.end());
  return failure;
}

}  // namespace

answers::Fleet judge_fleet(std::vector<FleetReply> replies, WallTime now) {
  const std::vector<std::string> unknown = settle_doubts(replies);
  std::vector<MemberReply> answers;
  answers.reserve(replies.size());
  for (const FleetReply& reply : replies)
    answers.push_back({reply.url, reply.typed_name, reply.report.map([](const answers::Report& report) {
                         return read_member_answer(report, /*may_be_large=*/true);
                       })});
  const auto world = std::make_shared<state::World>();
  world->wall_time = now;
  world->cluster =
      std::make_shared<const state::Cluster>(place_members(std::move(answers), *world, Trust::everything).cluster);
  const Snapshot snapshot{world, std::make_shared<const Report>(diagnose(*world, {}))};
  Verdict verdict = Judge(snapshot).judge();
  if (!unknown.empty()) {
    verdict.doubts.push_back(
        {DoubtCode::unknown_place, {.name = unknown.front()}, "no daemon knows " + formats::fold_hostlist(unknown)});
    verdict.status = worse_of(verdict.status, Status::unknown);
  }

  answers::Fleet fleet{.status = verdict.status,
                       .joined = {.verdict = answer_of(verdict), .checked = count_checked(*world)}};
  for (const Finding& finding : verdict.findings) {
    if (is_made_up(finding.place.guid) && !finding.place.is_in_a_host())
      fleet.findings.push_back(switch_failure_of(finding, *world->cluster));
  }
  for (FleetReply& reply : replies) {
    const state::Member& member = world->cluster->members[fleet.hosts.size()];
    const Verdict silent{.doubts = {{DoubtCode::daemon_unreachable, {}, member.failure}}};
    amend(fleet.hosts.emplace_back(reply.report ? std::move(*reply.report) : answers::Report{answer_of(silent)}),
          member, verdict);
  }
  return fleet;
}

}  // namespace ibx::analysis
