#include "infiniband_exporter/api/csv.h"

#include "infiniband_exporter/formats/csv.h"

namespace ibx::api {

std::string cables_csv(const Json& list) {
  std::string text = formats::csv_line({"from", "from_port", "to", "to_port", "speed", "type", "length_meters",
                                        "from_vendor", "from_part_number", "from_serial_number", "to_vendor",
                                        "to_part_number", "to_serial_number", "from_guid", "to_guid"});
  for (const Json& cable : list.at("cables")) {
    if (cable.value("state", "up") == "down") continue;  // The file serves as a plan of today's fabric.
    const Json& near = cable.at("ends").at(0);
    const Json& far = cable.at("ends").at(1);
    text += formats::csv_line(
        {near.at("name"), near.at("port").dump(), far.at("name"), far.at("port").dump(), cable.at("rate"),
         cable.at("type"),
         cable.at("length_meters").is_null() ? "" : fmt::format("{}", cable.at("length_meters").get<double>()),
         near.at("vendor"), near.at("part_number"), near.at("serial_number"), far.at("vendor"), far.at("part_number"),
         far.at("serial_number"), near.at("guid"), far.at("guid")});
  }
  return text;
}

std::string work_list_csv(const Json& list) {
  std::string text = formats::csv_line(
      {"action", "at", "at_port", "other_end", "other_end_port", "to", "to_port", "label", "serial_number", "summary"});
  for (const Json& chore : list.at("work")) {
    std::vector<std::string> cells{chore.at("action")};
    for (const char* key : {"at", "other_end", "to"}) {
      const Json& end = chore.at(key);
      cells.insert(cells.end(), {end.is_null() ? "" : end.at("name").get<std::string>(),
                                 end.is_null() || end.at("port").is_null() ? "" : end.at("port").dump()});
    }
    cells.insert(cells.end(), {chore.at("label").get<std::string>(), chore.at("serial_number").get<std::string>(),
                               chore.at("summary").get<std::string>()});
    text += formats::csv_line(cells);
  }
  return text;
}

}  // namespace ibx::api
