#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/terminal.h"
#include "infiniband_exporter/formats/csv.h"

namespace ibx::app {
namespace {

using api::Json;

std::string length_of(const Json& cable) {
  return cable.at("length_meters").is_null() ? "" : fmt::format("{}", cable.at("length_meters").get<double>());
}

// Both ends of a cable mostly tell the same; two transceivers on a fibre do not.
std::string of_both_ends(const Json& cable, const char* key) {
  const std::string near = text_at(cable.at("ends").at(0), key);
  const std::string far = text_at(cable.at("ends").at(1), key);
  return near == far || far.empty() ? near : near.empty() ? far : fmt::format("{} / {}", near, far);
}

std::string weakest_light(const Json& cable) {
  std::vector<double> watts;
  for (const Json& end : cable.at("ends")) {
    for (const Json& lane : end.value("receive_watts", Json::object()).value("values", Json::array()))
      watts.push_back(lane);
  }
  return watts.empty() ? "" : format_light(std::ranges::min(watts));
}

std::string cables_as_text(const Json& list) {
  Table rows{{"FROM", "TO", "RATE", "TYPE", "METERS", "VENDOR", "PART", "SERIAL", "WEAKEST LIGHT"}};
  const auto place = [](const Json& end) {
    return fmt::format("{}/{}", text_at(end, "name"), end.at("port").get<unsigned>());
  };
  for (const Json& cable : list.at("cables")) {
    rows.push_back({place(cable.at("ends").at(0)), place(cable.at("ends").at(1)), text_at(cable, "rate"),
                    text_at(cable, "type"), length_of(cable), of_both_ends(cable, "vendor"),
                    of_both_ends(cable, "part_number"), of_both_ends(cable, "serial_number"), weakest_light(cable)});
  }
  const std::string note = text_at(list, "note");
  return fmt::format("{}{}{}{}.\n", rows.size() > 1 ? aligned(rows) : "", counted(rows.size() - 1, "cable", "cables"),
                     note.empty() ? "" : "; ", note);
}

std::string cables_as_csv(const Json& list) {
  std::string text = formats::csv_line({"from", "from_port", "to", "to_port", "speed", "type", "length_meters",
                                        "from_vendor", "from_part_number", "from_serial_number", "to_vendor",
                                        "to_part_number", "to_serial_number", "from_guid", "to_guid"});
  for (const Json& cable : list.at("cables")) {
    const Json& near = cable.at("ends").at(0);
    const Json& far = cable.at("ends").at(1);
    text += formats::csv_line({near.at("name"), near.at("port").dump(), far.at("name"), far.at("port").dump(),
                               cable.at("rate"), cable.at("type"), length_of(cable), near.at("vendor"),
                               near.at("part_number"), near.at("serial_number"), far.at("vendor"),
                               far.at("part_number"), far.at("serial_number"), near.at("guid"), far.at("guid")});
  }
  return text;
}

}  // namespace

Result<int> run_cables(const Config& config) {
  return ask_and_print(config, "/api/v1/cables", {config.format == Format::csv ? cables_as_csv : cables_as_text});
}

}  // namespace ibx::app
