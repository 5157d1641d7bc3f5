#pragma once

#include <string>

#include "infiniband_exporter/analysis/verdict.h"
#include "infiniband_exporter/api/paging.h"
#include "infiniband_exporter/metrics/text_writer.h"
#include "infiniband_exporter/model/trace.h"

// The JSON of /api/v1/ and of the commands. docs/api.md describes it. All of it is ASCII, and so safe in a terminal.
namespace ibx::api {

std::string findings_json(const analysis::Situation& situation, const analysis::Verdict& verdict, Time now,
                          std::span<const Event> recent_events = {});
std::string jobs_json(const analysis::Situation& situation);
bool write_topology_json(const state::World& world, Time now, const metrics::Sink& sink);

// These fail with `unavailable` while the fabric cannot be read.
Result<> require_fabric(const state::World& world);
Result<std::string> cables_json(const state::World& world, const std::string& match, const Paging& paging);
Result<std::string> work_list_json(const analysis::Situation& situation, const std::string& match);

std::string paths_json(const analysis::Situation& situation, const Traces& traces, Time now);
std::string routes_json(const Topology& topology, DeviceIndex index, const std::vector<std::uint8_t>& table);

std::string places_json(const analysis::Situation& situation, const std::string& match);
std::string host_json(const state::World& world);

}  // namespace ibx::api
