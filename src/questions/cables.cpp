#include "infiniband_exporter/analysis/layout/work_list.h"
#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/formats/csv.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/cable.h"
#include "infiniband_exporter/questions/paging.h"
#include "infiniband_exporter/questions/phrases.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::app {
namespace {

using state::Link;

struct CablesAnswer {
  std::vector<CableAnswer> cables{};
  std::size_t total = 0;
  std::string note{};
  std::vector<std::string> misplaced{};  // Cables that a plan made of this list would take for right.
  bool has_all = false;                  // It is an inventory, with every cable that is down, and no plan.
  IBX_JSON(cables, total, note)
  IBX_JSON_IF_SET(misplaced, has_all)
};

struct WorkListAnswer {
  struct Item {
    std::string action{};
    std::optional<answers::End> at{};
    std::optional<answers::End> other_end{};
    std::optional<answers::End> to{};
    std::string label{};
    std::string serial_number{};
    std::string summary{};
    std::string order{};
    IBX_JSON(action, at, other_end, to, label, serial_number, summary, order)
  };
  std::vector<Item> work{};
  bool has_plan = false;
  answers::Verdict verdict{};
  IBX_JSON(work, has_plan, verdict)
};

// Those of this host that are on no fabric that it knows, and have ever had a link.
std::vector<Link> own_cables_off_the_fabric(const state::World& world) {
  std::vector<Link> links = world.links().off_fabric();
  std::erase_if(links, [&](const Link& link) {
    const state::OwnPort& own = link.own();
    if (own.cable == nullptr || own.port == nullptr || !own.record->active_at) return true;
    return world.watch.parts.fabric && !own.is_ethernet();  // Nobody asks those for their cables.
  });
  return links;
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
void sort_by(const CableOrder& order, std::vector<Link>& cables) {
  if (order.key == nullptr) return;
  std::multimap<CableOrder::Key, Link> sorted;
  for (Link& cable : cables) {
    CableOrder::Key key(kLast, "");
    for (const state::ModuleRecord* module : {module_at(cable, 0), module_at(cable, 1)}) {
      if (module != nullptr) key = std::min(key, order.key(*module));
    }
    sorted.emplace(std::move(key), cable);
  }
  std::ranges::transform(sorted, cables.begin(), [](auto& entry) { return entry.second; });
}

// A host that has never seen a fabric can still list its own cables.
Result<> require_cables(const state::World& world) {
  return !world.topology && (world.cluster || !own_cables_off_the_fabric(world).empty()) ? Result<>()
                                                                                         : require_fabric(world);
}

std::string note_on_unread(const state::World& world, const std::vector<Link>& links) {
  if (!world.watch.register_sets.interval(RegisterSet::cable)) {
    if (const auto& dump = world.watch.dump) {
      return "the dump has no serial numbers or light; " +
             (dump->notes.empty() ? "ibdiagnet reads them with --get_cable_info" : join(dump->notes, "; "));
    }
    return "serial numbers and light need --collector.cable, and the native backend";
  }
  const auto unread = std::ranges::count_if(links, [](const Link& link) { return either_module(link) == nullptr; });
  return unread > 0 ? fmt::format("no module data was read for {}", counted(unread, "cable", "cables")) : "";
}

// Those that no fabric has.
std::vector<const state::MemberPort*> cables_of_members(const state::World& world, bool by_light) {
  std::vector<const state::MemberPort*> ports;
  for (const state::Member& member : world.members()) {
    for (const state::MemberPort& port : member.report->ports) {
      if (!port.is_on_fabric()) ports.push_back(&port);
    }
  }
  if (by_light)
    std::ranges::sort(ports, {}, [](const state::MemberPort* port) {
      return std::pair(port->weakest_watts.value_or(kLast), port->place.guid);
    });
  return ports;
}

CableAnswer cable_of_member(const state::MemberPort& port) {
  const Place& place = port.place;
  CableAnswer::End near{answers::End::of(place), port.vendor, port.part_number, port.serial_number};
  near.at.name = fmt::format("{} {}", place.name, place.is_member ? place.netdev : place.device);
  if (port.weakest_watts) near.receive_watts = CableAnswer::Monitor{{*port.weakest_watts}};
  return {port.type, port.meters, port.rate, port.is_up ? "up" : "down", {near, {answers::End::of(place.far_end())}},
          place.name};
}

Result<CablesAnswer> list_cables(const state::World& world, const std::string& match, const Paging& paging,
                                 bool wants_all) {
  const auto order = paging.order_in<CableOrder>(kCableOrders);
  if (!order) return fail(order.error());
  std::vector<Link> links;
  world.links().for_each([&](const Link& link) {
    if (link.is_on_fabric()) links.push_back(link);
  });
  std::ranges::sort(links, [](const Link& one, const Link& other) {
    const std::string& name = one.near().device->name;
    const std::string& other_name = other.near().device->name;
    return name != other_name ? is_naturally_before(name, other_name) : one.key() < other.key();
  });
  std::ranges::move(own_cables_off_the_fabric(world), std::back_inserter(links));
  std::erase_if(links,
                [&](const Link& cable) { return !wants_all && cable.is_down() && either_module(cable) == nullptr; });
  std::vector<const state::MemberPort*> of_members = cables_of_members(world, (*order)->key == light_key);
  if (!match.empty()) {
    const auto places = formats::Places::parse(match, formats::NameIndex(state::known_devices(world)));
    if (!places) return fail(places.error());
    std::erase_if(links, [&](const Link& link) { return !places->touches(link.place()); });
    std::erase_if(of_members, [&](const state::MemberPort* port) { return !places->touches(port->place); });
  }
  sort_by(**order, links);
  const auto xdr = world.topology ? std::optional(state::XdrCables(world)) : std::nullopt;
  if (xdr) xdr->keep_one_row_for_a_cable(links, std::mem_fn(&Link::place));
  CablesAnswer answer{.total = links.size() + of_members.size(),
                      .note = links.empty() && !of_members.empty() ? "" : note_on_unread(world, links),
                      .has_all = wants_all};
  answer.cables.reserve(paging.part_of(links).size());
  for (const Link& link : paging.part_of(links)) {
    CableAnswer& cable = answer.cables.emplace_back(CableAnswer::of(world, link));
    const auto planes = xdr ? add_planes(*xdr, link.place(), cable) : std::nullopt;
    if (!planes) continue;
    if (planes->rate().known()) cable.rate = to_string(planes->rate());
    cable.ends[0].at = answers::End::of(planes->place.near_end());
    cable.ends[1].at = answers::End::of(planes->place.far_end());
  }
  Paging rest = paging;
  rest.offset -= std::min<std::size_t>(rest.offset, links.size());
  rest.limit -= answer.cables.size();
  for (const state::MemberPort* port : rest.part_of(of_members)) answer.cables.push_back(cable_of_member(*port));
  return answer;
}

std::optional<answers::End> port_to_work_at(const Place& place) {
  if (place.name.empty() && place.guid == 0 && !place.is_local()) return std::nullopt;
  answers::End end = answers::End::of(place);
  if (place.is_in_a_host())
    end.name = fmt::format("{} {}", place.is_local() ? state::own_host_name() : place.name, place.device);
  return end;
}

Result<WorkListAnswer> list_work(const analysis::Snapshot& snapshot, const std::string& match) {
  analysis::Judge judge(snapshot);
  analysis::Scope scope;
  if (!match.empty()) {
    const auto places = formats::Places::parse(match, judge.names());
    if (!places) return fail(places.error());
    scope.places = *places;
  }
  WorkListAnswer answer{{}, snapshot.world->cabling_plan != nullptr, analysis::answer_of(judge.judge(scope))};
  for (const analysis::WorkItem& item : analysis::work_list(*snapshot.world, *snapshot.report)) {
    const auto is_meant = [&](const Place& place) { return !scope.places || scope.places->touches(place); };
    if (!is_meant(item.place) && !is_meant(item.target) && !is_meant(item.fixed_end)) continue;
    answer.work.push_back({std::string(to_string(item.action)), port_to_work_at(item.place),
                           port_to_work_at(item.fixed_end), port_to_work_at(item.target), item.label,
                           item.serial_number, item.summary, item.order});
  }
  return answer;
}

Result<std::string> answer_cables(const QueryContext& context) {
  const analysis::Snapshot snapshot = context.observe(kStaleAfter);
  auto paging = Paging::parse(context.parameter("sort"), context.parameter("offset"));
  if (!paging) return fail(paging.error());
  paging->limit = parse_decimal(context.parameter("limit")).value_or(paging->limit);
  if (const auto known = require_cables(*snapshot.world); !known) return fail(known.error());
  const std::string match = context.parameter("match");
  if (!context.parameter("work_list").empty()) return list_work(snapshot, match).map(answers::to_text<WorkListAnswer>);
  return list_cables(*snapshot.world, match, *paging, !context.parameter("all").empty()).map([&](CablesAnswer answer) {
    answer.misplaced = analysis::describe_misplaced_cables(*snapshot.report);
    return answers::to_text(std::move(answer));
  });
}

std::string port_cell(const answers::End& end) { return end.port ? std::to_string(*end.port) : end.port_label; }

std::string cables_csv(const CablesAnswer& list) {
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
  const auto light = [](const CableAnswer::End& end) {
    return end.weakest_light() ? fmt::format("{:.1f}", to_dbm(*end.weakest_light())) : "";
  };
  const auto effective = [](const CableAnswer::End& end) {
    return end.phy ? figure(end.phy->effective_ber, "{:.4g}") : "";
  };
  const auto symbol = [](const CableAnswer::End& end) { return end.phy ? figure(end.phy->symbol_ber, "{:.4g}") : ""; };
  for (const CableAnswer& cable : list.cables) {
    if (cable.state == "down" && !list.has_all) continue;  // The file serves as a plan of today's fabric.
    const auto& [near, far] = cable.ends;
    text += formats::csv_line({near.at.name,
                               port_cell(near.at),
                               far.at.name,
                               port_cell(far.at),
                               cable.state == "down" ? "down" : cable.rate,
                               cable.type,
                               figure(cable.length_meters, "{}"),
                               near.vendor,
                               near.part_number,
                               near.serial_number,
                               far.vendor,
                               far.part_number,
                               far.serial_number,
                               near.at.guid,
                               far.at.guid,
                               light(near),
                               light(far),
                               effective(near),
                               effective(far),
                               symbol(near),
                               symbol(far)});
  }
  return text;
}

std::string work_list_csv(const WorkListAnswer& list) {
  std::string text = formats::csv_line({"action", "at", "at_port", "other_end", "other_end_port", "to", "to_port",
                                        "label", "serial_number", "summary", "order"});
  for (const WorkListAnswer::Item& item : list.work) {
    std::vector<std::string> cells{item.action};
    for (const auto& end : {item.at, item.other_end, item.to})
      cells.insert(cells.end(), {end ? end->name : "", end && end->port ? port_cell(*end) : ""});
    cells.insert(cells.end(), {item.label, item.serial_number, item.summary, item.order});
    text += formats::csv_line(cells);
  }
  return text;
}

std::string cables_or_work_csv(const answers::Json& list) {
  return list.contains("work") ? work_list_csv(list) : cables_csv(list);
}

// Both ends of a cable mostly report the same; two transceivers on a fibre do not.
std::string of_both_ends(const std::string& near, const std::string& far) {
  if (near == far || far.empty()) return near;
  return near.empty() ? far : fmt::format("{} / {}", near, far);
}

std::string cables_as_text(const CablesAnswer& list) {
  Table rows{{"FROM", "TO", "RATE", "TYPE", "METERS", "VENDOR", "PART", "SERIAL", "WEAKEST LIGHT"}};
  for (const CableAnswer& cable : list.cables) {
    const auto& [near, far] = cable.ends;
    const double weakest = std::min(near.weakest_light().value_or(kLast), far.weakest_light().value_or(kLast));
    rows.push_back({near.at.describe(), far.at.describe(), cable.state == "down" ? "down" : cable.rate, cable.type,
                    figure(cable.length_meters, "{}"), of_both_ends(near.vendor, far.vendor),
                    of_both_ends(near.part_number, far.part_number),
                    of_both_ends(near.serial_number, far.serial_number), weakest < kLast ? format_light(weakest) : ""});
  }
  const std::string table = list.cables.empty() ? "" : aligned(rows);
  return fmt::format("{}{}{}{}.\n", table, counted(list.cables.size(), "cable", "cables"),
                     list.note.empty() ? "" : "; ", list.note);
}

std::string work_as_text(const WorkListAnswer& list) {
  std::string text;
  for (const WorkListAnswer::Item& item : list.work) {
    text += fmt::format("{:8}{}", item.action, item.summary);
    if (!item.label.empty()) text += "; label " + item.label;
    if (!item.serial_number.empty()) text += "; cable " + item.serial_number;
    if (!item.order.empty()) text += "; order " + item.order;
    text += '\n';
  }
  text += lines_of("The list may lack steps", list.verdict.doubts);
  if (text.empty() && list.verdict.status == Status::ok) text = "Nothing to do.\n";
  // Some faults, such as a dead switch, are no work on a cable.
  if (text.empty())
    text = fmt::format("No cable needs work, but the status is {}; see `check`.\n", to_string(list.verdict.status));
  if (!list.has_plan) text += "With --fabric.expected-topology, missing and misplaced cables are listed too.\n";
  return text;
}

std::string cables_as_csv(const CablesAnswer& list) {
  for (const std::string& cable : list.misplaced)
    log::warn("as a plan, this list would take a misplaced cable for right", {{"cable", cable}});
  return cables_csv(list);
}

std::string work_as_csv(const WorkListAnswer& list) {
  for (const std::string& doubt : list.verdict.doubts) log::warn("the list may lack steps", {{"doubt", doubt}});
  return work_list_csv(list);
}

Result<int> run_cables(const Config& config) {
  const bool is_csv = config.format == Format::csv;
  if (config.parameters.at("work_list").empty())
    return ask_and_print(config, "/api/v1/cables", as_text(is_csv ? cables_as_csv : cables_as_text));
  return ask_and_print(config, "/api/v1/cables", as_text(is_csv ? work_as_csv : work_as_text));
}

void prepare_cables(Config& config, CommandSpec::Collectors& given, bool is_native) {
  const bool lists_work = !config.parameters.at("work_list").empty();
  if (lists_work) config.check_interval = 1s;
  if (is_native) given.emplace("cable", true);
}

}  // namespace

Question cables_question() {
  const CommandSpec cables{
      .name = "cables",
      .summary = "List the cables, with their serial numbers and light",
      .examples =
          "  infiniband_exporter cables --match=leaf0003\n"
          "  infiniband_exporter cables --format=csv >plan.csv           today's fabric, as a cabling plan\n"
          "  infiniband_exporter cables --work-list --fabric.expected-topology=plan.csv\n",
      .audience = kReading | kAsking,
      .flags = {kMatchFlag, {"work-list", "", "List what to plug, move, swap, reseat or replace"}},
      .formats = {Format::json, Format::csv},
      .common_flags = "fabric.expected-topology",
      .prepare = prepare_cables,
      .run = run_cables};
  return {.routes = {{"cables", answer_cables, cables_or_work_csv}}, .commands = {cables}};
}

}  // namespace ibx::app
