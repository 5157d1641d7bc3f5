#include "infiniband_exporter/analysis/work_list.h"
#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::api {
namespace {

const state::ModuleRecord* module_at(const state::World& world, const End& end) {
  const state::PhysicalRecord* record = world.find_physical(end.device->guid);
  const state::ModuleRecord* module = record != nullptr ? record->find_module(end.port->number) : nullptr;
  return module != nullptr && module->is_current ? module : nullptr;
}

void add_monitor(Json& json, const char* key, const Monitor& monitor) {
  if (monitor.empty()) return;
  json[key] = {{"values", monitor.values()},
               {"low", monitor.has_limits() ? Json(monitor.low()) : Json()},
               {"high", monitor.has_limits() ? Json(monitor.high()) : Json()}};
}

Json end_json(const state::World& world, const End& end) {
  static const state::ModuleRecord unknown;
  const state::ModuleRecord& module = module_at(world, end) != nullptr ? *module_at(world, end) : unknown;
  Json json{{"guid", format_guid(end.device->guid)},
            {"port", end.port->number},
            {"name", end.device->name},
            {"vendor", module.vendor},
            {"part_number", module.part_number},
            {"serial_number", module.serial_number}};
  add_monitor(json, "celsius", module.celsius);
  add_monitor(json, "volts", module.volts);
  add_monitor(json, "receive_watts", module.receive_watts);
  add_monitor(json, "transmit_watts", module.transmit_watts);
  add_monitor(json, "bias_amperes", module.bias_amperes);
  const state::PhysicalRecord* record = world.find_physical(end.device->guid);
  if (const state::PhyRecord* phy = record != nullptr ? record->find_phy(end.port->number) : nullptr;
      phy != nullptr && phy->is_current) {
    json["phy"] = {{"raw_ber", or_null(phy->raw_ber)},
                   {"effective_ber", or_null(phy->effective_ber)},
                   {"symbol_ber", or_null(phy->symbol_ber)},
                   {"fec_highest_bin", or_null(phy->highest_bin)}};
  }
  return json;
}

Json cable_json(const state::World& world, const Link& link) {
  const state::ModuleRecord* module =
      module_at(world, link.near) != nullptr ? module_at(world, link.near) : module_at(world, link.far);
  return {{"type", module != nullptr ? to_string(module->type) : ""},
          {"length_meters", module != nullptr ? or_null(module->meters) : Json()},
          {"rate", link.near.port->rate.known() ? to_string(link.near.port->rate) : ""},
          {"ends", Json::array({end_json(world, link.near), end_json(world, link.far)})}};
}

}  // namespace

Result<std::string> cables_json(const state::World& world, const std::string& match, std::size_t limit) {
  if (const auto fabric = require_fabric(world); !fabric) return fail(fabric.error());
  std::vector<Link> links = links_of(*world.topology);
  std::erase_if(links, [&](const Link& link) { return world.is_down(link); });
  if (!match.empty()) {
    const auto places = formats::Places::parse(match, formats::NameIndex(state::known_devices(world)));
    if (!places) return fail(places.error());
    std::erase_if(links, [&](const Link& link) { return !places->touches(place_of(link)); });
  }
  std::ranges::sort(links, [](const Link& a, const Link& b) {
    if (a.near.device->name != b.near.device->name)
      return is_naturally_before(a.near.device->name, b.near.device->name);
    return std::pair(a.near.index, a.near.port->number) < std::pair(b.near.index, b.near.port->number);
  });
  std::string text = R"({"cables":[)";
  std::size_t unread = 0;
  for (const Link& link : links) {
    if (std::cmp_less(&link - links.data(), limit))
      text.append(&link == links.data() ? "" : ",").append(dump(cable_json(world, link)));
    unread += module_at(world, link.near) == nullptr && module_at(world, link.far) == nullptr ? 1 : 0;
  }
  const std::string note = !world.watch.surveys.interval(Survey::cable)
                               ? "serial numbers and light need --collector.cable, and the native backend"
                           : unread > 0 ? fmt::format("no end has told of {}", counted(unread, "cable", "cables"))
                                        : "";
  return text += fmt::format("],\"total\":{},\"note\":{}}}\n", links.size(), dump(note));
}

Result<std::string> work_list_json(const analysis::Situation& situation, const std::string& match) {
  const state::World& world = *situation.world;
  if (const auto fabric = require_fabric(world); !fabric) return fail(fabric.error());
  std::vector<analysis::Chore> chores = analysis::work_list(world, *situation.report);
  if (!match.empty()) {
    const auto places = formats::Places::parse(match, formats::NameIndex(state::known_devices(world)));
    if (!places) return fail(places.error());
    std::erase_if(chores, [&](const analysis::Chore& chore) {
      return !places->touches(chore.place) && !places->touches(chore.target) && !places->touches(chore.fixed_end);
    });
  }
  const auto port_json = [](const Place& place) -> Json {
    if (place.name.empty() && place.guid == 0) return nullptr;
    return {{"guid", guid_or_empty(place.guid)}, {"name", place.name}, {"port", or_null(place.port)}};
  };
  Json work = Json::array();
  for (const analysis::Chore& chore : chores) {
    work.push_back({{"action", chore.action},
                    {"at", port_json(chore.place)},
                    {"other_end", port_json(chore.fixed_end)},
                    {"to", port_json(chore.target)},
                    {"label", chore.label},
                    {"serial_number", chore.serial_number},
                    {"summary", chore.summary}});
  }
  return dump({{"work", work}, {"doubts", situation.report->doubts}, {"has_plan", world.cabling_plan != nullptr}}) +
         '\n';
}

}  // namespace ibx::api
