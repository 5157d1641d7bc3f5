#include "infiniband_exporter/api/explain.h"

#include "infiniband_exporter/api/events.h"
#include "infiniband_exporter/base/calendar.h"

namespace ibx::api {
namespace {

Json suspect_json(const analysis::Suspect& suspect) {
  constexpr std::size_t kMostEvents = 20;
  Json json = Json::object();
  add_place(json, suspect.place);
  json.update({{"serial_number", suspect.serial_number},
               {"exposure", suspect.exposure ? to_string(*suspect.exposure) : ""},
               {"findings", Json::array()},
               {"events", Json::array()}});
  for (const Finding& finding : suspect.findings) json["findings"].push_back(finding_json(finding));
  for (const Event& event : std::span(suspect.events).first(std::min(suspect.events.size(), kMostEvents)))
    json["events"].push_back(event_json(event));
  return json;
}

Json error_json(const formats::LogError& error, const std::string& peer) {
  return {{"line", error.line},
          {"line_number", error.line_number},
          {"library", error.library},
          {"status", or_null(error.status)},
          {"host", error.host},
          {"device", error.device},
          {"peer", error.peer},
          {"peer_host", peer},
          {"local_gid", error.local_gid},
          {"remote_gid", error.remote_gid},
          {"peer_lid", or_null(error.peer_lid)}};
}

}  // namespace

std::string explanation_json(const analysis::Crash& crash, const analysis::Explanation& explanation) {
  Json json{
      {"cause", to_string(explanation.cause)},
      {"confidence", to_string(explanation.confidence)},
      {"summary", explanation.summary},
      {"advice", explanation.advice},
      {"time", format_rfc3339(crash.time)},
      {"time_source", analysis::kTimeSourceNames.at(static_cast<std::size_t>(crash.time_source))},
      {"first_error", crash.reading.first != nullptr ? error_json(*crash.reading.first, explanation.peer) : Json()},
      {"has_proof", explanation.has_proof},
      {"own_view", explanation.own_view},
      {"suspects", Json::array()}};
  for (const analysis::Suspect& suspect : explanation.suspects) json["suspects"].push_back(suspect_json(suspect));
  add_status(json, explanation.verdict.status, explanation.verdict.doubts);
  return dump(json) + '\n';
}

}  // namespace ibx::api
