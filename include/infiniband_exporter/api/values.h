#pragma once

#include <nlohmann/json.hpp>

#include "infiniband_exporter/analysis/verdict.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/model/place.h"
#include "infiniband_exporter/state/world.h"

// What the JSON views have in common.
namespace ibx::api {

using Json = nlohmann::ordered_json;

inline std::string dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

inline std::string guid_or_empty(Guid guid) { return guid != 0 ? format_guid(guid) : ""; }

inline Json dump_json(const DumpInfo& dump) {
  return {{"file", dump.file},
          {"taken_at", format_rfc3339(dump.taken_at)},
          {"time_source", dump.is_dated ? "dump" : "file"}};
}

// Of a Place or an Identity. None where the name itself will do, or where there is no name.
std::optional<std::string> other_display_name(const auto& device) {
  std::string shown = display_name(device.name, device.guid, device.has_namesake);
  return device.name.empty() || shown == device.name ? std::nullopt : std::optional(std::move(shown));
}

// What a person needs to find one end of a place, where its name and its port's number are not enough.
inline void add_labels(Json& json, const Place& end, const std::string& prefix = "") {
  if (!end.port_label.empty()) json[prefix + "port_label"] = end.port_label;
  if (const auto shown = other_display_name(end)) json[prefix + "display_name"] = *shown;
}

inline void add_place(Json& json, const Place& place) {
  json.update({{"guid", guid_or_empty(place.guid)},
               {"port", or_null(place.port)},
               {"name", place.name},
               {"peer", place.peer},
               {"peer_guid", guid_or_empty(place.peer_guid)},
               {"peer_port", or_null(place.peer_port)},
               {"device", place.device},
               {"netdev", place.netdev}});
  add_labels(json, place);
  add_labels(json, place.far_end(), "peer_");
}

Json finding_json(const Finding& finding);
// `status`, `conclusive`, `doubts` and `doubt_details`.
void add_status(Json& json, analysis::Status status, const std::vector<analysis::Doubt>& doubts);
// The same, with `findings` and `silenced`.
void add_verdict(Json& json, const analysis::Verdict& verdict);

inline double age_in_seconds(const state::World& world, Time now) {
  return to_seconds(now - world.oldest_reading().value_or(now));
}

}  // namespace ibx::api
