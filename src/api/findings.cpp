#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/analysis/runbook.h"
#include "infiniband_exporter/api/events.h"
#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/state/local_cables.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::api {
namespace {

Json scope_json(const state::World& world) {
  const auto owned = [&](NodeType type) -> Json {
    if (!world.fabric_is_current()) return {};
    return std::ranges::count_if(world.topology->devices, [&](const Device& device) {
      return device.type == type && world.watch.shard.owns(device.guid);
    });
  };
  const auto adapters =
      std::ranges::count_if(world.host->adapters, [](const auto& adapter) { return adapter.device != nullptr; });
  unsigned vital = 0;
  unsigned active = 0;
  for (const state::AdapterRecord& adapter : world.host->adapters) {
    if (adapter.is_missing) vital += std::ranges::count_if(adapter.ports, &state::LocalPortRecord::is_vital);
    for (const host::Port& port : adapter.device ? std::span(adapter.device->ports) : std::span<const host::Port>()) {
      if (!adapter.find_port(port.number)->is_vital) continue;
      ++vital;
      active += port.state == host::Port::kActive ? 1 : 0;
    }
  }
  return {{"switches", owned(NodeType::sw)},
          {"hca_ports", owned(NodeType::hca)},
          {"local_adapters", adapters},
          {"data_ports", vital},
          {"active_data_ports", active}};
}

// For `check` over many daemons, which compares the hosts' rails.
Json neighbors_json(const state::World& world) {
  Json neighbors = Json::array();
  for (const state::LocalCable& cable : state::local_cables(world)) {
    if (!cable.record->neighbor_is_current || !cable.port_record->is_vital) continue;
    const Finding mismatch{std::string(analysis::check_of(analysis::checks::rail_mismatch).name), {}, cable.place};
    add_place(neighbors.emplace_back(
                  Json{{"is_member", cable.place.is_member}, {"silenced", world.silence_of(mismatch) != nullptr}}),
              cable.place);
  }
  return neighbors;
}

}  // namespace

Json finding_json(const Finding& finding) {
  Json json{{"check", finding.check}, {"severity", to_string(finding.severity)}};
  add_place(json, finding.place);
  json.update({{"since", format_rfc3339(finding.since)},
               {"serial_number", finding.serial_number},
               {"summary", finding.summary()},
               {"brief", finding.brief()},
               {"advice", analysis::advice_for(finding)}});
  if (!finding.command.empty()) json["command"] = finding.command;
  json["jobs"] = Json::array();
  for (const TouchedJob& job : finding.jobs) json["jobs"].push_back(job.id);
  if (analysis::is_of(finding, analysis::checks::port_down) ||
      analysis::is_of(finding, analysis::checks::bond_degraded))
    json["lacks_link"] = true;
  for (const auto& [guid, name] : finding.cut_off)
    json["cut_off"].push_back({{"guid", format_guid(guid)}, {"name", name}});
  for (const Guid adapter : finding.also_at) json["also_at"].push_back(format_guid(adapter));
  if (!finding.lost_host.empty()) json["lost_host"] = finding.lost_host;
  if (finding.place.is_whole_host) json["whole_host"] = true;
  if (finding.exposure) json["exposure"] = to_string(*finding.exposure);
  return json;
}

void add_status(Json& json, analysis::Status status, const std::vector<analysis::Doubt>& doubts) {
  json.update({{"status", to_string(status)},
               {"conclusive", doubts.empty()},
               {"doubts", Json::array()},
               {"doubt_details", Json::array()}});
  for (const analysis::Doubt& doubt : doubts) {
    json["doubts"].push_back(doubt.message);
    add_place(json["doubt_details"].emplace_back(Json{{"code", to_string(doubt.code)}, {"message", doubt.message}}),
              doubt.place);
  }
}

void add_verdict(Json& json, const analysis::Verdict& verdict) {
  add_status(json, verdict.status, verdict.doubts);
  Json findings = Json::array();
  for (const Finding& finding : verdict.findings) findings.push_back(finding_json(finding));
  Json silenced = Json::array();
  for (const auto& [finding, rule] : verdict.silenced) {
    silenced.emplace_back(finding_json(finding))["silence"] = {{"match", rule.match},
                                                               {"until", rule.until ? format_rfc3339(*rule.until) : ""},
                                                               {"comment", rule.comment},
                                                               {"id", rule.id},
                                                               {"by", rule.by}};
  }
  json["findings"] = std::move(findings);
  json["silenced"] = std::move(silenced);
}

std::string jobs_json(const analysis::Situation& situation) {
  const analysis::JobsState& known = situation.jobs;
  analysis::Judge judge(situation);
  Json jobs = Json::array();
  for (const analysis::JobMap::Entry& entry :
       known.map ? std::span(known.map->entries()) : std::span<const analysis::JobMap::Entry>()) {
    const Job& job = entry.job;
    if (entry.ended_at) continue;
    Json& json = jobs.emplace_back(Json{{"id", job.id},
                                        {"user", job.user},
                                        {"name", job.name},
                                        {"nodes", job.nodes},
                                        {"missing_nodes", entry.missing_nodes}});
    analysis::Verdict verdict = judge.judge_job(job);
    // Each finding would repeat the list of all the jobs that it touches.
    for (Finding& finding : verdict.findings) finding.jobs.clear();
    add_verdict(json, verdict);
    for (Json& finding : json["findings"]) finding.erase("jobs");
  }
  const auto doubt = known.doubt(*situation.world);
  const std::string note = doubt ? doubt->message : known.map ? known.map->remark() : "jobs need --collector.slurm";
  return dump({{"jobs", jobs}, {"jobs_known", known.are_known()}, {"note", note}}) + '\n';
}

std::string findings_json(const analysis::Situation& situation, const analysis::Verdict& verdict, Time now,
                          std::span<const Event> recent_events) {
  constexpr std::size_t kMostEvents = 10;
  const analysis::Report& report = *situation.report;
  Json json = Json::object();
  add_verdict(json, verdict);
  Json skipped = Json::array();
  for (const analysis::Check& check : analysis::all_checks()) {
    if (const auto skip = report.skipped.find(check.name); skip != report.skipped.end())
      skipped.push_back({{"check", check.name},
                         {"reason", skip->second.reason},
                         {"code", to_string(skip->second.code)},
                         {"flag", skip->second.flag}});
  }
  Json left_out = Json::array();
  for (const auto& [check, reason] : report.left_out) left_out.push_back({{"check", check}, {"reason", reason}});
  json.update({{"skipped", skipped},
               {"skipped_in_part", left_out},
               {"notes", report.notes},
               {"checked", scope_json(*situation.world)},
               {"age_seconds", age_in_seconds(*situation.world, now)},
               {"host", state::own_host_name()},
               {"recent_event_count", recent_events.size()},
               {"recent_events", Json::array()}});
  if (situation.world->watch.reads_neighbors) json["neighbors"] = neighbors_json(*situation.world);
  for (const Event& event : recent_events.last(std::min(recent_events.size(), kMostEvents)))
    json["recent_events"].push_back(event_json(event));
  return dump(json) + '\n';
}

}  // namespace ibx::api
