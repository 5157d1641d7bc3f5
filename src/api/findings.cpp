#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/analysis/runbook.h"
#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/base/calendar.h"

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

}  // namespace

Json finding_json(const Finding& finding) {
  Json json{{"check", finding.check}, {"severity", to_string(finding.severity)}};
  add_place(json, finding.place);
  json.update({{"since", format_rfc3339(finding.since)},
               {"serial_number", finding.serial_number},
               {"summary", finding.summary()},
               {"brief", finding.brief()},
               {"advice", analysis::advice_for(finding.check)}});
  json["jobs"] = Json::array();
  for (const TouchedJob& job : finding.jobs) json["jobs"].push_back(job.id);
  if (!finding.lost_host.empty()) json["lost_host"] = finding.lost_host;
  if (finding.exposure) json["exposure"] = to_string(*finding.exposure);
  return json;
}

std::string jobs_json(const analysis::Situation& situation) {
  std::map<std::string_view, Json> findings;
  for (const Finding& finding : situation.report->findings) {
    Json json = finding_json(finding);
    json.erase("jobs");
    for (const TouchedJob& job : finding.jobs) {
      json["exposure"] = to_string(job.exposure);
      findings[job.id].push_back(json);
    }
  }
  Json jobs = Json::array();
  for (const analysis::JobMap::Entry& entry :
       situation.jobs.map ? std::span(situation.jobs.map->entries()) : std::span<const analysis::JobMap::Entry>()) {
    const Job& job = entry.job;
    if (entry.ended_at) continue;
    jobs.push_back({{"id", job.id},
                    {"user", job.user},
                    {"name", job.name},
                    {"nodes", job.nodes},
                    {"missing_nodes", entry.missing_nodes},
                    {"findings", findings.contains(job.id) ? findings[job.id] : Json::array()}});
  }
  const std::string note =
      situation.world->watch.reads_jobs ? situation.jobs.doubt(*situation.world) : "jobs need --collector.slurm";
  return dump({{"jobs", jobs}, {"note", note.empty() && situation.jobs.map ? situation.jobs.map->remark() : note}}) +
         '\n';
}

std::string findings_json(const analysis::Situation& situation, Time now) {
  const analysis::Report& report = *situation.report;
  Json findings = Json::array();
  for (const Finding& finding : report.findings) findings.push_back(finding_json(finding));
  Json silenced = Json::array();
  for (const auto& [finding, rule] : report.silenced) {
    silenced.emplace_back(finding_json(finding))["silence"] = {
        {"match", rule.match}, {"until", rule.until ? format_rfc3339(*rule.until) : ""}, {"comment", rule.comment}};
  }
  Json skipped = Json::array();
  for (const analysis::Check& check : analysis::all_checks()) {
    if (report.skipped.contains(check.name))
      skipped.push_back({{"check", check.name}, {"reason", report.skipped.at(check.name)}});
  }
  return dump({{"findings", findings},
               {"silenced", silenced},
               {"skipped", skipped},
               {"conclusive", report.is_conclusive()},
               {"doubts", report.doubts},
               {"notes", report.notes},
               {"checked", scope_json(*situation.world)},
               {"age_seconds", age_in_seconds(*situation.world, now)}}) +
         '\n';
}

}  // namespace ibx::api
