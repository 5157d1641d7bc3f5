#include "infiniband_exporter/api/csv.h"

#include <ranges>

#include "infiniband_exporter/formats/csv.h"

namespace ibx::api {

namespace {

// What is absent is an empty cell.
std::string cell_of(const Json& value) {
  if (value.is_array()) return join(value.get<std::vector<std::string>>(), " ");
  if (value.is_number_float()) return fmt::format("{:.4g}", value.get<double>());
  return value.is_null() ? "" : value.is_string() ? value.get<std::string>() : value.dump();
}

std::string csv_of(const Json& rows, const std::vector<std::string>& keys) {
  std::string text = formats::csv_line(keys);
  for (const Json& row : rows) {
    std::vector<std::string> cells;
    cells.reserve(keys.size());
    for (const std::string& key : keys) cells.push_back(cell_of(row.value(key, Json())));
    text += formats::csv_line(cells);
  }
  return text;
}

std::string light_cell(const Json& end) {
  const auto watts = weakest_light_at(end);
  return watts ? fmt::format("{:.1f}", to_dbm(*watts)) : "";
}

std::string ratio_cell(const Json& end, const char* key) {
  return cell_of(end.value("phy", Json::object()).value(key, Json()));
}

}  // namespace

std::optional<double> weakest_light_at(const Json& end) {
  const Json light = end.value("receive_watts", Json::object());
  auto watts = light.value("values", std::vector<double>());
  const auto idle = light.value("idle_lanes", std::vector<std::ptrdiff_t>());
  for (const std::ptrdiff_t lane : idle | std::views::reverse)
    if (lane >= 0 && lane < std::ssize(watts)) watts.erase(watts.begin() + lane);
  return watts.empty() ? std::nullopt : std::optional(std::ranges::min(watts));
}

std::string links_csv(const Json& list) {
  return csv_of(list.at("links"), {"name",
                                   "port",
                                   "peer",
                                   "peer_port",
                                   "device",
                                   "state",
                                   "downs",
                                   "reboot_downs",
                                   "errors",
                                   "symbol_ber",
                                   "receive_dbm_first",
                                   "receive_dbm_last",
                                   "days_to_limit",
                                   "celsius",
                                   "load",
                                   "wait",
                                   "part_number",
                                   "serial_number",
                                   "jobs",
                                   "guid",
                                   "peer_guid"});
}

std::string events_csv(const Json& list) {
  return csv_of(list.at("events"), {"time", "type", "check", "name", "port", "peer", "peer_port", "device", "summary",
                                    "reason", "jobs", "by", "guid", "peer_guid"});
}

std::string cables_csv(const Json& list) {
  std::string text = formats::csv_line({"from",
                                        "from_port",
                                        "to",
                                        "to_port",
                                        "speed",
                                        "type",
                                        "length_meters",
                                        "from_vendor",
                                        "from_part_number",
                                        "from_serial_number",
                                        "to_vendor",
                                        "to_part_number",
                                        "to_serial_number",
                                        "from_guid",
                                        "to_guid",
                                        "from_receive_dbm",
                                        "to_receive_dbm",
                                        "from_effective_ber",
                                        "to_effective_ber",
                                        "from_symbol_ber",
                                        "to_symbol_ber"});
  for (const Json& cable : list.at("cables")) {
    if (cable.value("state", "up") == "down") continue;  // The file serves as a plan of today's fabric.
    const Json& near = cable.at("ends").at(0);
    const Json& far = cable.at("ends").at(1);
    text += formats::csv_line(
        {near.at("name"),
         near.at("port").dump(),
         far.at("name"),
         far.at("port").is_null() ? far.value("port_label", "") : far.at("port").dump(),
         cable.at("rate"),
         cable.at("type"),
         cable.at("length_meters").is_null() ? "" : fmt::format("{}", cable.at("length_meters").get<double>()),
         near.at("vendor"),
         near.at("part_number"),
         near.at("serial_number"),
         far.at("vendor"),
         far.at("part_number"),
         far.at("serial_number"),
         near.at("guid"),
         far.at("guid"),
         light_cell(near),
         light_cell(far),
         ratio_cell(near, "effective_ber"),
         ratio_cell(far, "effective_ber"),
         ratio_cell(near, "symbol_ber"),
         ratio_cell(far, "symbol_ber")});
  }
  return text;
}

std::string work_list_csv(const Json& list) {
  std::string text = formats::csv_line({"action", "at", "at_port", "other_end", "other_end_port", "to", "to_port",
                                        "label", "serial_number", "summary", "order"});
  for (const Json& chore : list.at("work")) {
    std::vector<std::string> cells{chore.at("action")};
    for (const char* key : {"at", "other_end", "to"}) {
      const Json& end = chore.at(key);
      cells.insert(cells.end(), {end.is_null() ? "" : end.at("name").get<std::string>(),
                                 end.is_null() || end.at("port").is_null() ? "" : end.at("port").dump()});
    }
    cells.insert(cells.end(), {chore.at("label").get<std::string>(), chore.at("serial_number").get<std::string>(),
                               chore.at("summary").get<std::string>(), chore.value("order", "")});
    text += formats::csv_line(cells);
  }
  return text;
}

}  // namespace ibx::api
