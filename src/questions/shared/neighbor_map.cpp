#include "infiniband_exporter/questions/neighbor_map.h"

#include "infiniband_exporter/base/text.h"

namespace ibx::app {

void write_neighbor_map(const state::Cluster& cluster, const std::function<void(const answers::Json&)>& add_device,
                        const std::function<void(const answers::Json&)>& add_link) {
  using answers::Json;
  std::map<Guid, std::vector<const state::MemberPort*>> switches;
  std::set<Guid> adapters;
  for (const state::Member& member : cluster.members) {
    for (const state::MemberPort& port : member.report->ports) {
      const Place& place = port.place;
      if (!is_made_up(place.peer_guid)) continue;
      switches[place.peer_guid].push_back(&port);
      if (!adapters.insert(place.guid).second) continue;
      add_device({{"guid", format_guid(place.guid)},
                  {"name", member.name + " " + (place.is_member ? place.netdev : place.device)},
                  {"type", to_string(NodeType::hca)},
                  {"host", member.name},
                  {"state", member.is_answering() ? "present" : "silent"},
                  {"lid", nullptr},
                  {"ports", place.port},
                  {"tier", nullptr}});
    }
  }
  for (auto& [guid, ports] : switches) {
    std::ranges::sort(ports, is_naturally_before,
                      [](const state::MemberPort* port) { return port->place.peer_port_label; });
    Json labels = Json::object();
    for (const state::MemberPort* port : ports) {
      const Place& place = port->place;
      const std::size_t number = labels.size() + 1;
      labels[std::to_string(number)] = place.peer_port_label;
      const Json ends{{{"guid", format_guid(guid)}, {"port", number}, {"port_label", place.peer_port_label}},
                      {{"guid", format_guid(place.guid)}, {"port", place.port}}};
      const char* state = port->is_up ? "active" : "down";
      add_link({{"state", cluster.member_at(place.guid)->is_answering() ? state : "unknown"},
                {"rate", port->rate.empty() ? Json() : Json(port->rate)},
                {"bytes_per_second", nullptr},
                {"ends", ends}});
    }
    add_device({{"guid", format_guid(guid)},
                {"name", ports.front()->place.peer},
                {"type", to_string(NodeType::sw)},
                {"state", "present"},
                {"lid", nullptr},
                {"ports", ports.size()},
                {"tier", 0},
                {"port_labels", labels}});
  }
}

}  // namespace ibx::app
