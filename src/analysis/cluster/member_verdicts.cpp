#include "infiniband_exporter/analysis/cluster/member_verdicts.h"

#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::analysis {
namespace {

using state::Member;

std::vector<Doubt> doubts_of_member(const Member& member) {
  const Place place{.guid = member.guid(), .name = member.name, .is_whole_host = true};
  if (!member.failure.empty()) return {{DoubtCode::daemon_unreachable, place, member.failure}};
  if (!member.answered_at) return {{DoubtCode::not_read_yet, place, "its daemon has not been asked yet"}};
  std::vector<Doubt> doubts;
  for (const auto& [code, message] : member.report->doubts)
    doubts.push_back({doubt_code_named(code).value_or(DoubtCode::host_unread), place, message});
  return doubts;
}

// The fabric counts the links that it has itself.
void add_coverage_of(const Member& member, Tallies& tallies) {
  if (!member.is_answering()) {
    ++tallies.at(Subject::host, Coverage::State::unread);
    return;
  }
  const bool is_off_fabric = std::ranges::none_of(member.report->ports, &state::MemberPort::is_on_fabric);
  for (const SubjectInfo& info : kSubjects) {
    const bool counts = info.subject == Subject::host || member.report->shard || is_off_fabric;
    const auto& [read, unread, unsupported, switched_off] =
        member.report->coverage.at(static_cast<std::size_t>(info.subject));
    if (!counts || info.subject == Subject::history) continue;
    tallies.at(info.subject, Coverage::State::read) += read;
    tallies.at(info.subject, Coverage::State::unread) += unread;
  }
}

bool is_silenced_as_a_whole(const Member& member, const state::World& world) {
  return std::ranges::any_of(*world.silences, [&](const state::ActiveSilence& silence) {
    return silence.rule.checks.empty() && !silence.rule.has_ended(world.wall_time) &&
           silence.places.touches({.guid = member.guid()});
  });
}

}  // namespace

void add_members_to(Verdict& verdict, const Snapshot& snapshot, std::span<const Member* const> members,
                    bool is_of_everything) {
  std::map<std::pair<DoubtCode, std::string>, std::vector<Place>> by_cause;
  for (const Member* member : members) {
    if (is_of_everything || !member->report->shard) add_coverage_of(*member, verdict.coverage);
    if (member->is_answering() && member->report->doubts.empty()) continue;
    // A host that is off, or under repair, leaves no doubt about the others. It is still not fit for a job.
    if (is_of_everything &&
        (snapshot.report->hosts_off.contains(member->guid()) || is_silenced_as_a_whole(*member, *snapshot.world)))
      continue;
    for (Doubt& doubt : doubts_of_member(*member))
      by_cause[{doubt.code, std::move(doubt.message)}].push_back(std::move(doubt.place));
  }
  for (const auto& [cause, places] : by_cause) {
    std::vector<std::string> names;
    std::ranges::transform(places, std::back_inserter(names), &Place::name);
    verdict.doubts.push_back(
        {cause.first, places.front(), fmt::format("{}: {}", formats::fold_hostlist(names), cause.second)});
  }
}

std::vector<MemberVerdict> judge_members(const Snapshot& snapshot) {
  const state::Cluster* cluster = snapshot.world->cluster.get();
  if (cluster == nullptr) return {};
  std::vector<MemberVerdict> verdicts(cluster->members.size());
  std::vector<Severity> worst(verdicts.size());
  for (const Finding& finding : snapshot.report->findings) {
    const auto add_at = [&](Guid guid) {
      const Member* member = cluster->member_at(guid);
      const std::size_t at = member != nullptr ? member - cluster->members.data() : 0;
      if (member == nullptr || (!verdicts[at].findings.empty() && verdicts[at].findings.back() == &finding)) return;
      verdicts[at].findings.push_back(&finding);
      worst[at] = std::max(worst[at], severity_for(finding, Exposure::direct));
    };
    for (const Guid guid : {finding.place.guid, finding.place.peer_guid}) add_at(guid);
    for (const Guid guid : finding.also_at) add_at(guid);
    for (const auto& [guid, name] : finding.cut_off) add_at(guid);
    for (const std::string& host : finding.seen_by) add_at(made_up_guid(MadeUp::host, host));
    if (!finding.lost_host.empty()) add_at(made_up_guid(MadeUp::host, finding.lost_host));
  }
  for (std::size_t at = 0; at < verdicts.size(); ++at) {
    const Member& member = cluster->members[at];
    if (!member.is_answering() || !member.report->doubts.empty()) verdicts[at].doubts = doubts_of_member(member);
    verdicts[at].status = status_of(worst[at], !verdicts[at].doubts.empty());
  }
  return verdicts;
}

}  // namespace ibx::analysis
