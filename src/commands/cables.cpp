#include "infiniband_exporter/api/csv.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/terminal.h"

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
    if (const auto weakest = api::weakest_light_at(end)) watts.push_back(*weakest);
  }
  return watts.empty() ? "" : format_light(std::ranges::min(watts));
}

std::string cables_as_text(const Json& list) {
  Table rows{{"FROM", "TO", "RATE", "TYPE", "METERS", "VENDOR", "PART", "SERIAL", "WEAKEST LIGHT"}};
  for (const Json& cable : list.at("cables")) {
    rows.push_back({describe_end(cable.at("ends").at(0)), describe_end(cable.at("ends").at(1)),
                    cable.value("state", "up") == "down" ? "down" : text_at(cable, "rate"), text_at(cable, "type"),
                    length_of(cable), of_both_ends(cable, "vendor"), of_both_ends(cable, "part_number"),
                    of_both_ends(cable, "serial_number"), weakest_light(cable)});
  }
  const std::string note = text_at(list, "note");
  return fmt::format("{}{}{}{}.\n", rows.size() > 1 ? aligned(rows) : "", counted(rows.size() - 1, "cable", "cables"),
                     note.empty() ? "" : "; ", note);
}

std::string work_as_text(const Json& list) {
  std::string text;
  for (const Json& chore : list.at("work")) {
    const std::string label = text_at(chore, "label");
    const std::string serial_number = text_at(chore, "serial_number");
    const std::string order = printable(chore.value("order", ""));
    text += fmt::format(
        "{:8}{}{}{}{}\n", text_at(chore, "action"), text_at(chore, "summary"), label.empty() ? "" : "; label " + label,
        serial_number.empty() ? "" : "; cable " + serial_number, order.empty() ? "" : "; order " + order);
  }
  for (const Json& doubt : list.at("doubts"))
    text += fmt::format("The list may lack steps: {}\n", printable(doubt.get<std::string>()));
  // Some faults, such as a dead switch, are no work on a cable.
  const bool is_fine = list.value("status", "ok") == "ok";
  if (text.empty())
    text = is_fine ? "Nothing to do.\n"
                   : fmt::format("No cable needs work, but the status is {}; see `check`.\n", text_at(list, "status"));
  return text + (list.at("has_plan").get<bool>()
                     ? ""
                     : "With --fabric.expected-topology, missing and misplaced cables are listed too.\n");
}

std::string work_as_csv(const Json& list) {
  for (const Json& doubt : list.at("doubts"))
    log::warn("the list may lack steps", {{"doubt", doubt.get<std::string>()}});
  return api::work_list_csv(list);
}

Result<int> run_cables(const Config& config) {
  const bool as_csv = config.format == Format::csv;
  if (!config.parameters.at("work_list").empty())
    return ask_and_print(config, "/api/v1/cables", {as_csv ? work_as_csv : work_as_text});
  return ask_and_print(config, "/api/v1/cables", {as_csv ? api::cables_csv : cables_as_text});
}

void prepare_cables(Config& config, CommandSpec::Collectors& given, bool is_native) {
  const bool lists_work = !config.parameters.at("work_list").empty();
  if (lists_work) config.check_interval = 1s;
  if (!is_native) return;
  given.emplace("cable", true);
  const bool is_host_only = given.contains("switch") && !given["switch"];
  if (!lists_work && !is_host_only) config.surveys.spares_managers = given.emplace("hca", true).second;
}

}  // namespace

CommandSpec cables_command() {
  return {.name = "cables",
          .summary = "List the cables, with their serial numbers and light",
          .examples =
              "  infiniband_exporter cables --match=leaf0003\n"
              "  infiniband_exporter cables --format=csv >plan.csv           today's fabric, as a cabling plan\n"
              "  infiniband_exporter cables --work-list --fabric.expected-topology=plan.csv\n",
          .audience = kReading | kAsking,
          .flags = {kMatchFlag, {"work-list", "", "List what to plug, move, swap, reseat or replace"}},
          .formats = {Format::json, Format::csv},
          .prepare = prepare_cables,
          .run = run_cables};
}

}  // namespace ibx::app
