#include <cmath>

#include "infiniband_exporter/analysis/layout/tiers.h"
#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/questions/neighbor_map.h"
#include "infiniband_exporter/questions/question.h"
#include "infiniband_exporter/state/cable_planes.h"
#include "infiniband_exporter/state/links.h"

namespace ibx::app {
namespace {

using answers::dump;
using answers::Json;

// The times behind a rate are not known to more than five digits, and further ones would not compress.
std::string rounded(double rate) {
  long long unit = 1;
  while (rate / static_cast<double>(unit) >= 1e5) unit *= 10;
  return std::to_string(std::llround(rate / static_cast<double>(unit)) * unit);
}

Json hardware_json(const SwitchHardware& hardware) {
  Json supplies = Json::object();
  for (const auto& [name, supply] : hardware.power_supplies)
    supplies[name] = supply.status == "OK" && !supply.dc_power.empty() ? supply.dc_power : supply.status;
  return {{"part_number", hardware.part_number},
          {"serial_number", hardware.serial_number},
          {"firmware", hardware.firmware},
          {"celsius", hardware.celsius},
          {"limit_celsius", hardware.limit_celsius},
          {"fan_status", hardware.fan_status},
          {"fan_rpm", hardware.fan_rpm},
          {"power_supplies", supplies}};
}

void add_facts(Json& json, const DeviceFacts& facts) {
  if (!facts.board.empty()) json["board"] = facts.board;
  if (!facts.firmware.empty()) json["firmware"] = facts.firmware;
  if (facts.celsius) json["celsius"] = *facts.celsius;
  for (const std::uint16_t key : facts.p_keys.value_or(std::vector<std::uint16_t>()))
    json["p_keys"].push_back(fmt::format("{:#06x}", key));
}

// Writes an array piece by piece: a large fabric's would take tens of megabytes as one tree. What every device and link
// has is written as text, since even a small tree for each would take a second in all.
class TopologyWriter {
 public:
  TopologyWriter(const state::World& world, const metrics::Sink& sink)
      : world_(world), topology_(*world.topology), xdr_(world), sink_(sink) {}

  bool write(Time now) {
    text_ =
        dump({{"age_seconds", analysis::age_in_seconds(world_, now)},
              {"note", ""},
              {"managers_read", world_.managers.complete},
              {"local_device", topology_.local_port.device},
              {"local_guid",
               topology_.local_device ? Json(format_guid(topology_.devices[*topology_.local_device].guid)) : Json()}});
    text_.pop_back();
    array("subnet_managers", &TopologyWriter::subnet_managers);
    array("devices", &TopologyWriter::devices);
    array("links", &TopologyWriter::links);
    return ok_ && sink_(text_ + "}\n");
  }

 private:
  void array(std::string_view name, void (TopologyWriter::*elements)()) {
    text_ += fmt::format(",\"{}\":[", name);
    separator_ = "";
    (this->*elements)();
    text_ += ']';
  }

  void add(std::string_view element) {
    constexpr std::size_t kPiece = 65536;
    text_.append(std::exchange(separator_, ",")).append(element);
    if (text_.size() < kPiece) return;
    ok_ = ok_ && sink_(text_);
    text_.clear();
  }

  void subnet_managers() {
    for (const SubnetManager& manager : world_.managers.found) {
      const auto index = topology_.find(manager.guid);
      if (!index) continue;
      const Device& device = topology_.devices[*index];
      add(dump({{"guid", format_guid(device.guid)},
                {"name", device.name},
                {"lid", device.lid},
                {"state", to_string(manager.state)},
                {"priority", manager.priority}}));
    }
  }

  // `state` is the members from that one to the tier. `details` is an object, or null.
  void add_device(const Identity& device, std::string_view state, const Json& details = {}) {
    std::string text = fmt::format(R"({{"guid":"{}","name":{},"type":"{}")", format_guid(device.guid),
                                   dump(device.name), to_string(device.type));
    if (const std::string shown = answers::other_display_name(device); !shown.empty())
      text.append(R"(,"display_name":)").append(dump(shown));
    if (const std::string_view host = device.host_name(); !host.empty()) text.append(R"(,"host":)").append(dump(host));
    add(text.append(",").append(state).append(details.empty() ? "}" : dump(details).replace(0, 1, ",")));
  }

  void devices() {
    const Chassis& chassis = xdr_.chassis();
    const auto tiers = chassis.all().empty() ? analysis::find_tiers(topology_) : analysis::find_tiers(chassis.folded());
    for (DeviceIndex index = 0; index < topology_.devices.size(); ++index) {
      const Device& device = topology_.devices[index];
      if (chassis.first_chip(index) != index || device.is_aggregation_node()) continue;
      unsigned ports = device.ports.empty() ? 0 : device.ports.back().number;
      if (is_inner_port(device.panel, ports)) --ports;
      const bool is_silent = world_.devices[index] && world_.devices[index]->contact == Contact::silent;
      Json json;
      for (const DeviceIndex chip : chassis.chips_of(device))
        json["chips"].push_back(format_guid(topology_.devices[chip].guid));
      for (const Port& port : device.ports) {
        if (const std::string label = device.label_of(port.number); !label.empty())
          json["port_labels"][std::to_string(port.number)] = label;
      }
      if (const auto facts = world_.inventory->find(device.guid); facts != world_.inventory->end())
        add_facts(json, facts->second);
      if (const auto hardware = world_.hardware.find(device.guid);
          hardware != world_.hardware.end() && hardware->second->has_health())
        json["hardware"] = hardware_json(*hardware->second);
      add_device(device,
                 fmt::format(R"("state":"{}","lid":{},"ports":{},"tier":{})", is_silent ? "silent" : "present",
                             device.lid, ports, tiers[index] ? std::to_string(*tiers[index]) : "null"),
                 json);
    }
    std::set<Guid> gone;
    for (const auto& [device, since] : world_.departures->devices) {
      if (device.chassis == 0 || (chassis.chips_of(device).empty() && gone.insert(device.chassis).second))
        add_device(device, R"("state":"vanished","lid":null,"ports":null,"tier":null)");
    }
  }

  // These two give the members of one end, without the braces.
  static std::string bare_end(Guid guid, unsigned port) {
    return fmt::format(R"("guid":"{}","port":{})", format_guid(guid), port);
  }

  std::string end(DeviceIndex index, std::uint8_t port) const {
    const Device& device = topology_.devices[index];
    std::string text = bare_end(device.guid, port);
    const auto add_member = [&](std::string_view name, const std::string& value) {
      text.append(",\"").append(name).append("\":").append(value);
    };
    if (const std::string label = device.label_of(port); !label.empty()) add_member("port_label", dump(label));
    const state::PortRecord* record = counted(index, port);
    if (record == nullptr) return text;
    if (const auto bytes = record->sent_bytes_per_second()) add_member("sent_bytes_per_second", rounded(*bytes));
    if (const auto ticks = record->wait_ticks_per_second()) add_member("wait_ticks_per_second", rounded(*ticks));
    if (const auto share = world_.wait_share_of(index, *device.find_port(port)))
      add_member("wait_share", fmt::format("{:#}", std::round(*share * 1e5) / 1e5));
    if (const auto errors = record->trend.average(state::kErrorSlots, world_.watch.window))
      add_member("recent_errors", std::to_string(errors->amount));
    return text;
  }

  // Null unless the device has answered.
  const state::PortRecord* counted(DeviceIndex index, std::uint8_t port) const {
    const state::PortRecord* record = world_.find_port(index, port);
    return record != nullptr && world_.devices[index]->contact == Contact::answered ? record : nullptr;
  }

  // `far` is empty where nothing is known of that end.
  void add_link(std::string_view state, LinkRate rate, std::string_view near, std::string_view far,
                std::string_view planes = "") {
    std::string& speed = speeds_[rate];
    if (speed.empty())
      speed = fmt::format(R"("rate":{},"bytes_per_second":{})", dump(rate.known() ? Json(to_string(rate)) : Json()),
                          dump(rate.bytes_per_second()));
    add(fmt::format(R"({{"state":"{}",{},{}"ends":[{{{}{}{}}}]}})", state, speed, planes, near,
                    far.empty() ? "" : "},{", far));
  }

  // One end of an XDR cable has the traffic of all its planes, and the errors and the waiting of the worst.
  std::string end_of_planes(const state::CablePlanes& cable, Guid guid, unsigned port) const {
    Json json{{"guid", format_guid(guid)}, {"port", port}};
    const auto keep_most = [&](const char* name, auto value) { json[name] = std::max(json.value(name, value), value); };
    for (const Edge& plane : cable.up) {
      const bool is_near = topology_.devices[xdr_.chassis().first_chip(plane.near.index)].guid == guid ||
                           (guid == cable.place.guid && !plane.far.device->is_switch());
      const Edge::End& end = is_near ? plane.near : plane.far;
      const state::PortRecord* record = counted(end.index, end.port->number);
      if (record == nullptr) continue;
      const auto add_up = [&](const char* name, std::optional<double> rate) {
        if (rate) json[name] = json.value(name, 0.0) + std::round(*rate);
      };
      add_up("sent_bytes_per_second", record->sent_bytes_per_second());
      if (is_near && !plane.far.device->is_switch())
        add_up("received_bytes_per_second", record->received_bytes_per_second());
      if (const auto share = world_.wait_share_of(end.index, *end.port)) keep_most("wait_share", *share);
      if (const auto errors = record->trend.average(state::kErrorSlots, world_.watch.window))
        keep_most("recent_errors", errors->amount);
    }
    const std::string text = dump(json);
    return text.substr(1, text.size() - 2);
  }

  static std::string planes_up(std::size_t count) {
    return fmt::format(R"("planes":{},"planes_up":{},)", kPlanes, count);
  }

  // True for a port of an XDR cable that is on the map already.
  bool is_listed(const Place& place) {
    const auto id = xdr_.id_of(place);
    return id && !listed_.insert(*id).second;
  }

  void links() {
    xdr_.for_each([&](const state::CablePlanes& cable) {
      const Place& place = cable.place;
      const Edge& first = (cable.up.empty() ? cable.down : cable.up).front();
      listed_.insert(xdr_.id_of(place_of(first)).value_or(Place::Key()));
      add_link(to_string(cable.up.empty() ? PortState::down : world_.state_of(first.near.index, *first.near.port)),
               cable.rate(), end_of_planes(cable, place.guid, *place.port),
               end_of_planes(cable, place.peer_guid, *place.peer_port), planes_up(cable.up.size()));
    });
    const auto has_sent_rate = [&](const state::LinkEnd& end) {
      const state::PortRecord* record = counted(end.index, end.number);
      return record != nullptr && record->sent_bytes_per_second();
    };
    world_.links().for_each_in_topology([&](const state::Link& link) {
      if (!listed_.empty() && is_listed(link.place())) return;
      const auto& [near, far] = link.ends;
      const auto state = std::min(world_.state_of(near.index, *near.port), world_.state_of(far.index, *far.port));
      std::string near_end = end(near.index, near.number);
      // An adapter is read seldom, so the switch's port has the newer figure of that direction.
      const bool is_far_older = !far.is_switch() && world_.agenda.hcas_are_unexported;
      if (has_sent_rate(near) && (is_far_older || !has_sent_rate(far))) {
        if (const auto bytes = world_.find_port(near.index, near.number)->received_bytes_per_second())
          near_end.append(R"(,"received_bytes_per_second":)").append(rounded(*bytes));
      }
      add_link(to_string(state), has_link(state) ? link.rate : LinkRate{}, near_end, end(far.index, far.number));
    });
    for (const LostLink& lost : world_.departures->links) {  // Such as those of a dead leaf to its hosts.
      const bool is_listed_at_peer = lost.peer.is_switch() && lost.peer.guid < lost.guid;
      if (!topology_.find(lost.guid) && !topology_.find(lost.peer.guid) && !is_listed_at_peer)
        add_link("unknown", {}, bare_end(lost.guid, lost.port), bare_end(lost.peer.guid, lost.peer_port));
    }
    for (DeviceIndex index = 0; index < topology_.devices.size(); ++index) {
      for (const Port& port : topology_.devices[index].ports) {
        if (!port.has_peer()) add_broken_link(index, port);
      }
    }
  }

  void add_broken_link(DeviceIndex index, const Port& port) {
    const Guid guid = topology_.devices[index].guid;
    const LostLink* lost = world_.departures->find_link(guid, port.number);
    if ((lost == nullptr && !port.peer_is_silent) ||
        (lost != nullptr && world_.departures->is_filed_at_peer(*lost, topology_)))
      return;
    if (is_listed(world_.place_at(index, port))) return;
    const PortState state = world_.state_of(index, port);
    add_link(port.peer_is_silent && has_link(state) ? "silent" : to_string(state), port.rate, end(index, port.number),
             lost != nullptr ? bare_end(lost->peer.guid, lost->peer_port) : "",
             xdr_.id_of(world_.place_at(index, port)) ? planes_up(0) : "");
  }

  const state::World& world_;
  const Topology& topology_;
  const state::XdrCables xdr_;
  const metrics::Sink& sink_;
  std::map<LinkRate, std::string> speeds_;  // The members of a link that follow from its rate.
  std::set<Place::Key> listed_;
  std::string text_;
  std::string_view separator_;
  bool ok_ = true;
};

bool write_topology_json(const state::World& world, Time now, const metrics::Sink& sink) {
  if (world.fabric_is_current()) return TopologyWriter(world, sink).write(now);
  std::string devices;
  std::string links;
  const auto adding_to = [](std::string& list) {
    return [&list](const Json& entry) { list.append(list.empty() ? "" : ",").append(dump(entry)); };
  };
  if (world.cluster && !world.topology) write_neighbor_map(*world.cluster, adding_to(devices), adding_to(links));
  std::string text = dump({{"age_seconds", nullptr},
                           {"note", devices.empty() ? world.why_no_fabric() : ""},
                           {"managers_read", false},
                           {"local_device", ""},
                           {"local_guid", nullptr},
                           {"subnet_managers", Json::array()}});
  text.pop_back();
  return sink(fmt::format("{},\"devices\":[{}],\"links\":[{}]}}\n", text, devices, links));
}

std::function<bool(const metrics::Sink&)> stream_topology(const QueryContext& context) {
  return [world = context.observe(kStaleAfter).world, now = context.clock.now()](const metrics::Sink& sink) {
    return write_topology_json(*world, now, sink);
  };
}

}  // namespace

Question topology_question() { return {.routes = {{.name = "topology", .stream = stream_topology}}}; }

}  // namespace ibx::app
