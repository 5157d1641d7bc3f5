#include "infiniband_exporter/analysis/verdict/answers.h"

#include "infiniband_exporter/analysis/cluster/neighbors.h"
#include "infiniband_exporter/analysis/verdict/runbook.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/directors.h"
#include "infiniband_exporter/model/planes.h"
#include "infiniband_exporter/model/users.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {
namespace {

// For `check` over many daemons, which compares the hosts' rails.
std::vector<answers::Report::Neighbor> list_neighbors(const state::World& world) {
  std::vector<answers::Report::Neighbor> neighbors;
  for (const state::Link& link : state::own_cables(world)) {
    if (!link.own().cable->neighbor_is_current || !link.own().record->is_needed) continue;
    const Place place = link.place();
    const Finding mismatch{std::string(check_of(checks::rail_mismatch).name), {}, place};
    neighbors.push_back({place.is_member, world.silence_of(mismatch) != nullptr, answers::Place::of(place)});
  }
  return neighbors;
}

// One word for what a finding says of a host's cable. The page's grid of rails shows it.
std::string cable_fault_of(const Finding& finding) {
  static const std::map<Rule*, std::string> words{
      {checks::rail_mismatch, "crossed"},  {checks::rail_missing, "absent"}, {checks::link_missing, "missing"},
      {checks::link_miswired, "miswired"}, {checks::link_down, "down"},      {checks::link_degraded, "slow"}};
  const auto found = words.find(check_of(finding).rule);
  return found != words.end() ? found->second : "";
}

answers::Explanation::Suspect suspect_answer_of(const Suspect& suspect) {
  constexpr std::size_t kMostEvents = 20;
  answers::Explanation::Suspect answer{answers::Place::of(suspect.place), suspect.serial_number};
  if (suspect.exposure) answer.exposure = to_string(*suspect.exposure);
  for (const Finding& finding : suspect.findings) answer.findings.push_back(answer_of(finding));
  for (const Event& event : std::span(suspect.events).first(std::min(suspect.events.size(), kMostEvents)))
    answer.events.push_back(answers::Event::of(event));
  return answer;
}

}  // namespace

answers::Finding answer_of(const Finding& finding) {
  Advice advice = advice_for(finding);
  answers::Finding answer{finding.check,   finding.severity,       answers::Place::of(finding.place),
                          finding.since,   finding.serial_number,  finding.summary(),
                          finding.brief(), std::move(advice.text), std::move(advice.commands)};
  answer.jobs.emplace();
  for (const TouchedJob& job : finding.jobs) answer.jobs->push_back(job.id);
  answer.pods = finding.pods;
  answer.command = finding.command;
  answer.cable_fault = cable_fault_of(finding);
  answer.lacks_link = lacks_link(finding);
  for (const auto& [guid, name] : finding.cut_off) answer.cut_off.push_back({.guid = format_guid(guid), .name = name});
  for (const Guid adapter : finding.also_at) answer.also_at.push_back(format_guid(adapter));
  answer.lost_host = finding.lost_host;
  const Place& place = finding.place;
  const bool is_hosts_cable = place.port && !place.peer_is_switch && !place.is_in_a_host();
  answer.faulty_host = is_hosts_cable ? Identity{.name = place.peer}.host_name() : place.host();
  answer.seen_by = finding.seen_by;
  answer.whole_host = finding.place.is_whole_host;
  if (finding.exposure) answer.exposure = to_string(*finding.exposure);
  return answer;
}

answers::Finding finding_of_no_place(std::string_view check, Severity severity, WallTime since,
                                     const std::string& summary) {
  return {.check = std::string(check),
          .severity = severity,
          .since = since,
          .summary = summary,
          .brief = summary,
          .advice = advice_for({std::string(check)}).text,
          .jobs = std::vector<std::string>()};
}

answers::Silence answer_of(const formats::SilenceRule& rule) {
  answers::Silence answer{
      .id = rule.id, .match = rule.match, .checks = rule.checks, .comment = rule.comment, .by = rule.by};
  if (rule.until) answer.until = format_rfc3339(*rule.until);
  if (rule.id.empty()) answer.line = rule.line;
  return answer;
}

answers::Verdict answer_of(const Verdict& verdict) {
  using enum Coverage::State;
  answers::Verdict answer{verdict.status, verdict.doubts.empty()};
  for (const Doubt& doubt : verdict.doubts) {
    answer.doubts.push_back(doubt.message);
    answer.doubt_details.push_back(
        {std::string(to_string(doubt.code)), doubt.message, answers::Place::of(doubt.place)});
  }
  for (const SubjectInfo& info : kSubjects) {
    const auto count = [&](Coverage::State state) { return verdict.coverage.at(info.subject, state); };
    answer.coverage.push_back(
        {std::string(info.name), count(read), count(unread), count(unsupported), count(switched_off)});
  }
  for (const Subject subject : verdict.not_checked()) answer.not_checked.emplace_back(to_string(subject));
  for (const Finding& finding : verdict.findings) answer.findings.push_back(answer_of(finding));
  for (const auto& [finding, rule] : verdict.silenced)
    answer.silenced.emplace_back(answer_of(finding)).silence = answer_of(rule);
  return answer;
}

answers::Explanation answer_of(const Crash& crash, const Explanation& explanation) {
  answers::Explanation answer{
      .cause = std::string(to_string(explanation.cause)),
      .confidence = std::string(to_string(explanation.confidence)),
      .summary = explanation.summary,
      .advice = explanation.advice,
      .time = crash.time,
      .time_source = std::string(kTimeSourceNames.at(static_cast<std::size_t>(crash.time_source))),
      .has_proof = explanation.has_proof,
      .own_view = explanation.own_view,
      .verdict = answer_of(explanation.verdict)};
  if (const formats::LogEntry* error = crash.reading.first) {
    answer.first_error = {error->line,      error->line_number, error->library, error->status,
                          error->host,      error->device,      error->peer,    explanation.peer,
                          error->local_gid, error->remote_gid,  error->peer_lid};
  }
  std::ranges::transform(explanation.suspects, std::back_inserter(answer.suspects), suspect_answer_of);
  return answer;
}

answers::Explanation merge_explanations(std::vector<answers::Explanation> parts, std::size_t silent_daemons) {
  const auto strongest = std::ranges::max_element(parts, {}, [](const answers::Explanation& part) {
    return std::tuple(part.has_proof, part.confidence == to_string(Confidence::high), part.verdict.conclusive,
                      !part.own_view.empty());
  });
  answers::Explanation best = std::move(*strongest);
  parts.erase(strongest);
  for (const answers::Explanation& other : parts) {
    if (other.own_view.empty()) continue;
    if (!best.has_proof) best.summary += " " + other.own_view;
    std::ranges::copy_if(other.suspects, std::back_inserter(best.suspects),
                         [](const auto& suspect) { return !suspect.exposure.empty(); });
  }
  if (silent_daemons > 0 && !best.has_proof)
    best.summary += fmt::format(" {} not answer.", counted(silent_daemons, "daemon did", "daemons did"));
  return best;
}

Status status_of_explanation(const answers::Explanation& answer) {
  return answer.cause == to_string(Cause::unknown) ? Status::unknown : Status::ok;
}

Status status_of_probe(bool has_succeeded, bool is_conclusive) {
  if (has_succeeded) return Status::ok;
  return is_conclusive ? Status::critical : Status::unknown;
}

std::vector<std::string> describe_misplaced_cables(const Report& report) {
  std::vector<std::string> summaries;
  for (const Finding& finding : report.findings) {
    if (is_of(finding, checks::rail_mismatch) || is_of(finding, checks::link_miswired))
      summaries.push_back(finding.summary());
  }
  return summaries;
}

answers::Report::Checked count_checked(const state::World& world) {
  answers::Report::Checked checked;
  if (world.fabric_is_current()) {
    const Chassis chassis(*world.topology);
    const auto directors = find_directors(*world.topology);
    std::size_t switches = 0;
    std::size_t adapters = 0;
    for (DeviceIndex index = 0; index < directors.size(); ++index) {
      const Device& device = world.topology->devices[index];
      if (!world.watch.shard.owns(device.guid)) continue;
      if (device.is_host()) ++adapters;
      if (device.is_switch() && directors[index].value_or(chassis.first_chip(index)) == index) ++switches;
    }
    checked = {switches, adapters};
  }
  if (world.cluster) checked.hosts = std::ranges::count_if(world.cluster->members, &state::Member::is_answering);
  for (const state::AdapterRecord& adapter : world.host->adapters) {
    if (adapter.is_missing)
      checked.data_ports += std::ranges::count_if(adapter.ports, &state::LocalPortRecord::is_needed);
    if (!adapter.device) continue;
    ++checked.local_adapters;
    for (const host::Port& port : adapter.device->ports) {
      if (!adapter.find_port(port.number)->is_needed) continue;
      ++checked.data_ports;
      if (port.state == host::Port::kActive) ++checked.active_data_ports;
    }
  }
  return checked;
}

answers::Report answer_of(const Snapshot& snapshot, const Verdict& verdict, Time now,
                          std::span<const Event> recent_events) {
  constexpr std::size_t kMostEvents = 10;
  const Report& report = *snapshot.report;
  const state::World& world = *snapshot.world;
  answers::Report answer{.verdict = answer_of(verdict),
                         .notes = report.notes,
                         .checked = count_checked(world),
                         .age_seconds = age_in_seconds(world, now),
                         .host = state::own_host_name(),
                         .recent_event_count = recent_events.size()};
  for (const Check& check : all_checks()) {
    if (!report.skipped.contains(check.name)) continue;
    const Skip& skip = report.skipped.at(check.name);
    answer.skipped.push_back(
        {std::string(check.name), skip.reason, std::string(to_string(skip.code)), std::string(skip.flag)});
  }
  for (const auto& [check, reason] : report.left_out) answer.skipped_in_part.push_back({std::string(check), reason});
  for (const Event& event : recent_events.last(std::min(recent_events.size(), kMostEvents)))
    answer.recent_events.push_back(answers::Event::of(event));
  const auto* users = world.reading<host::Users>();
  if (users != nullptr && !users->unseen.empty() && !world.host->adapters.empty())
    answer.skipped_in_part.push_back({"users", "the adapters' users cannot be seen: " + users->unseen});
  if (world.watch.reads_neighbors) answer.neighbors = list_neighbors(world);
  return answer;
}

}  // namespace ibx::analysis
