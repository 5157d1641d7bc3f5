#include "infiniband_exporter/analysis/work_list.h"
#include "infiniband_exporter/api/cable_list.h"
#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::api {
namespace {

// A cable that is down has its last known values.
const state::ModuleRecord* module_at(const state::World& world, const ListedCable& cable, std::size_t side) {
  const state::ModuleRecord* module =
      world.find_module(cable.own ? cable.end(side) : Place{cable.ends[side].guid, cable.ends[side].port});
  return module != nullptr && (module->is_current || cable.is_down) ? module : nullptr;
}

const state::ModuleRecord* either_module(const state::World& world, const ListedCable& cable) {
  const state::ModuleRecord* near = module_at(world, cable, 0);
  return near != nullptr ? near : module_at(world, cable, 1);
}

void add_monitor(Json& json, const char* key, const Monitor& monitor) {
  if (monitor.empty()) return;
  json[key] = {{"values", monitor.values()},
               {"low", monitor.has_limits() ? Json(monitor.low()) : Json()},
               {"high", monitor.has_limits() ? Json(monitor.high()) : Json()}};
  for (std::size_t lane = 0; lane < monitor.count; ++lane) {
    if (monitor.is_idle(lane)) json[key]["idle_lanes"].push_back(lane);
  }
}

Json end_json(const state::World& world, const ListedCable& cable, std::size_t side) {
  static const state::ModuleRecord unknown;
  const Place end = cable.end(side);
  const state::ModuleRecord& module =
      module_at(world, cable, side) != nullptr ? *module_at(world, cable, side) : unknown;
  // As a cabling plan names it.
  const std::string name =
      end.is_local() ? state::local_adapter(end.is_member ? end.netdev : end.device, 0).identity.name : end.name;
  Json json{
      {"guid", guid_or_empty(end.guid)}, {"port", or_null(end.port)},         {"name", name},
      {"vendor", module.vendor},         {"part_number", module.part_number}, {"serial_number", module.serial_number}};
  if (end.is_local()) json.update({{"device", end.device}, {"netdev", end.netdev}});
  add_labels(json, end);
  add_monitor(json, "celsius", module.celsius);
  add_monitor(json, "volts", module.volts);
  add_monitor(json, "receive_watts", module.receive_watts);
  add_monitor(json, "transmit_watts", module.transmit_watts);
  add_monitor(json, "bias_amperes", module.bias_amperes);
  const state::PhysicalRecord* record = world.find_physical(end);
  json["firmware"] = record != nullptr ? record->firmware : "";
  if (const auto facts = world.inventory->find(end.guid);
      facts != world.inventory->end() && !facts->second.firmware.empty())
    json["firmware"] = facts->second.firmware;
  if (const auto days = module.light.days_to_limit(world.time)) json["days_to_limit"] = *days;
  if (const state::PhyRecord* phy = record != nullptr ? record->find_phy(end.port.value_or(0)) : nullptr;
      phy != nullptr && (phy->is_current || cable.is_down)) {
    json["phy"] = {{"raw_ber", or_null(phy->raw_ber)},
                   {"effective_ber", or_null(phy->effective_ber)},
                   {"symbol_ber", or_null(phy->symbol_ber)},
                   {"fec_highest_bin", or_null(phy->highest_bin)}};
    if (phy->ethernet) json["phy"]["fec"] = phy->ethernet->fec;
  }
  return json;
}

// With a fabric, this host's InfiniBand ports are among that one's cables.
std::vector<ListedCable> own_cables_off_the_fabric(const state::World& world) {
  std::vector<ListedCable> cables = list_own_cables(world);
  std::erase_if(cables, [&](const ListedCable& cable) {
    return cable.own->port == nullptr || (world.watch.parts.fabric && !cable.own->port->is_ethernet());
  });
  return cables;
}

// Cables with a lower key come first: a number, and then a text. What is not known comes last.
struct CableOrder {
  using Key = std::pair<double, std::string>;
  std::string_view name;
  Key (*key)(const state::ModuleRecord&);
};

constexpr double kLast = std::numeric_limits<double>::max();

CableOrder::Key text_key(const std::string& text) { return {text.empty() ? kLast : 0, text}; }

CableOrder::Key light_key(const state::ModuleRecord& module) {
  const std::vector<double> watts = module.receive_watts.values_in_use();
  return {watts.empty() ? kLast : std::ranges::min(watts), ""};
}

constexpr auto kCableOrders = std::to_array<CableOrder>({
    {"name", nullptr},
    {"light", light_key},
    {"length",
     [](const state::ModuleRecord& module) { return CableOrder::Key(module.meters ? *module.meters : kLast, ""); }},
    {"vendor", [](const state::ModuleRecord& module) { return text_key(module.vendor); }},
    {"part", [](const state::ModuleRecord& module) { return text_key(module.part_number); }},
    {"serial", [](const state::ModuleRecord& module) { return text_key(module.serial_number); }},
});

// Like cables keep their order.
void sort_by(const CableOrder& order, const state::World& world, std::vector<ListedCable>& cables) {
  if (order.key == nullptr) return;
  std::multimap<CableOrder::Key, ListedCable> sorted;
  for (ListedCable& cable : cables) {
    CableOrder::Key key(kLast, "");
    for (const state::ModuleRecord* module : {module_at(world, cable, 0), module_at(world, cable, 1)}) {
      if (module != nullptr) key = std::min(key, order.key(*module));
    }
    sorted.emplace(std::move(key), std::move(cable));
  }
  std::ranges::transform(sorted, cables.begin(), [](auto& entry) { return std::move(entry.second); });
}

// A host that has never seen a fabric can still list its own cables.
Result<> require_cables(const state::World& world) {
  return !world.topology && !own_cables_off_the_fabric(world).empty() ? Result<>() : require_fabric(world);
}

}  // namespace

Place ListedCable::end(std::size_t side) const {
  if (!own) return place_of(*ends.at(side).device, ends.at(side).port);
  return side == 0 ? own->place.near_end() : own->place.far_end();
}

std::vector<ListedCable> list_own_cables(const state::World& world) {
  std::vector<ListedCable> cables;
  for (state::LocalCable& cable : state::local_cables(world)) {
    if (!cable.port_record->active_at) continue;
    const LinkRate rate = cable.has_link() && !cable.port->is_ethernet() ? cable.port->infiniband_rate() : LinkRate();
    cables.push_back(
        {.rate = rate, .is_down = cable.is_down(), .own = std::make_shared<const state::LocalCable>(std::move(cable))});
  }
  return cables;
}

std::vector<ListedCable> list_cables(const state::World& world) {
  std::vector<ListedCable> cables;
  for (const Link& link : links_of(*world.topology)) {
    const auto& [near, far] = link;
    cables.push_back(
        {{{{near.device->guid, near.port->number, near.device}, {far.device->guid, far.port->number, far.device}}},
         near.port->rate,
         world.is_down(link)});
  }
  for (const LostLink& lost : world.departures->links) {
    const auto index = world.topology->find(lost.guid);
    if (!index || world.departures->is_filed_at_peer(lost, *world.topology)) continue;
    const Device& device = world.topology->devices[*index];
    cables.push_back(
        {{{{lost.guid, lost.port, &device}, {lost.peer.guid, lost.peer_port, &lost.peer}}}, lost.rate, true});
    if (!is_filed_at(device, lost.port, lost.peer, lost.peer_port)) std::ranges::reverse(cables.back().ends);
  }
  return cables;
}

Json cable_json(const state::World& world, const ListedCable& cable, bool with_last_known) {
  const ListedCable shown{cable.ends, cable.rate, cable.is_down || with_last_known, cable.own};
  const auto speed =
      cable.own && cable.own->has_link() ? cable.own->port->bytes_per_second_of(cable.own->name) : std::nullopt;
  const state::ModuleRecord* module = either_module(world, shown);
  return {{"type", module != nullptr ? to_string(module->type) : ""},
          {"length_meters", module != nullptr ? or_null(module->meters) : Json()},
          {"rate", cable.rate.known() ? to_string(cable.rate)
                   : speed            ? host::format_rate(*speed)
                                      : ""},
          {"state", cable.is_down ? "down" : "up"},
          {"ends", Json::array({end_json(world, shown, 0), end_json(world, shown, 1)})}};
}

Result<std::string> cables_json(const state::World& world, const std::string& match, const Paging& paging) {
  const auto order = paging.order_in<CableOrder>(kCableOrders);
  if (!order) return fail(order.error());
  if (const auto known = require_cables(world); !known) return fail(known.error());
  std::vector<ListedCable> links = world.topology ? list_cables(world) : std::vector<ListedCable>();
  std::ranges::sort(links, [](const ListedCable& one, const ListedCable& other) {
    const ListedCable::End& a = one.ends[0];
    const ListedCable::End& b = other.ends[0];
    return a.device->name != b.device->name ? is_naturally_before(a.device->name, b.device->name)
                                            : std::pair(a.guid, a.port) < std::pair(b.guid, b.port);
  });
  std::ranges::move(own_cables_off_the_fabric(world), std::back_inserter(links));
  std::erase_if(links,
                [&](const ListedCable& cable) { return cable.is_down && either_module(world, cable) == nullptr; });
  if (!match.empty()) {
    const auto places = formats::Places::parse(match, formats::NameIndex(state::known_devices(world)));
    if (!places) return fail(places.error());
    std::erase_if(links, [&](const ListedCable& link) { return !places->touches(link.place()); });
  }
  sort_by(**order, world, links);
  std::string text = R"({"cables":[)";
  const std::span<const ListedCable> shown = paging.part_of(links);
  for (const ListedCable& link : shown)
    text.append(&link == shown.data() ? "" : ",").append(dump(cable_json(world, link)));
  const auto unread =
      std::ranges::count_if(links, [&](const ListedCable& link) { return either_module(world, link) == nullptr; });
  const std::string note = !world.watch.surveys.interval(Survey::cable) && world.watch.dump
                               ? "the dump has no serial numbers or light; ibdiagnet reads them with --get_cable_info"
                           : !world.watch.surveys.interval(Survey::cable)
                               ? "serial numbers and light need --collector.cable, and the native backend"
                           : unread > 0 ? fmt::format("no end has told of {}", counted(unread, "cable", "cables"))
                                        : "";
  return text += fmt::format("],\"total\":{},\"note\":{}}}\n", links.size(), dump(note));
}

Result<std::string> work_list_json(const analysis::Situation& situation, const std::string& match) {
  const state::World& world = *situation.world;
  if (const auto known = require_cables(world); !known) return fail(known.error());
  std::vector<analysis::Chore> chores = analysis::work_list(world, *situation.report);
  analysis::Judge judge(situation);
  analysis::Scope scope;
  if (!match.empty()) {
    const auto places = formats::Places::parse(match, judge.names());
    if (!places) return fail(places.error());
    scope.places = *places;
    std::erase_if(chores, [&](const analysis::Chore& chore) {
      return !places->touches(chore.place) && !places->touches(chore.target) && !places->touches(chore.fixed_end);
    });
  }
  const auto port_json = [](const Place& place) -> Json {
    if (place.name.empty() && place.guid == 0 && !place.is_local()) return nullptr;
    Json json{{"guid", guid_or_empty(place.guid)},
              {"name", place.is_local() ? state::local_adapter(place.device, 0).identity.name : place.name},
              {"port", or_null(place.port)}};
    add_labels(json, place);
    return json;
  };
  Json work = Json::array();
  for (const analysis::Chore& chore : chores) {
    work.push_back({{"action", to_string(chore.action)},
                    {"at", port_json(chore.place)},
                    {"other_end", port_json(chore.fixed_end)},
                    {"to", port_json(chore.target)},
                    {"label", chore.label},
                    {"serial_number", chore.serial_number},
                    {"summary", chore.summary},
                    {"order", chore.order}});
  }
  Json json{{"work", work}, {"has_plan", world.cabling_plan != nullptr}};
  const analysis::Verdict verdict = judge.judge(scope);
  add_status(json, verdict.status, verdict.doubts);
  return dump(json) + '\n';
}

}  // namespace ibx::api
