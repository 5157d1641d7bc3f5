#include "infiniband_exporter/model/users.h"
#include "infiniband_exporter/questions/cable.h"
#include "infiniband_exporter/questions/question.h"

namespace ibx::app {
namespace {

// Only the page reads this answer, and so it needs no struct.
using answers::Json;

Json priorities_where(const std::function<std::optional<bool>(unsigned)>& is_on) {
  Json priorities;
  for (unsigned priority = 0; priority < host::kPriorities; ++priority) {
    const auto on = is_on(priority);
    if (on && priorities.is_null()) priorities = Json::array();
    if (on == true) priorities.push_back(priority);
  }
  return priorities;
}

Json roce_json(const host::Roce& roce) {
  Json links = Json::array();
  for (const host::RoceLink& link : roce.links) {
    const auto pfc = link.dcb ? link.dcb->pfc : std::nullopt;
    links.push_back({{"netdev", link.netdev},
                     {"mtu", link.mtu},
                     {"trust", link.dcb ? Json(link.dcb->dscp_priorities.empty() ? "pcp" : "dscp") : Json()},
                     {"pfc", priorities_where([&](unsigned at) {
                        return pfc ? std::optional((*pfc >> at & 1U) != 0) : std::nullopt;
                      })},
                     {"ecn_np", priorities_where([&](unsigned at) { return link.ecn_notification[at]; })},
                     {"ecn_rp", priorities_where([&](unsigned at) { return link.ecn_reaction[at]; })}});
  }
  return {{"priority", roce.priority ? Json(roce.priority->value) : Json()}, {"links", links}};
}

Json bond_json(const host::Bond& bond) {
  Json members = Json::array();
  for (const host::BondMember& member : bond.members) {
    members.push_back({{"netdev", member.netdev}, {"up", member.link_up}, {"active", member.active}});
  }
  return {
      {"name", bond.name}, {"mode", bond.mode}, {"bytes_per_second", bond.bytes_per_second()}, {"members", members}};
}

Json device_json(const state::AdapterRecord& adapter) {
  const host::Device& device = *adapter.device;
  Json ports = Json::array();
  for (const host::Port& port : device.ports) {
    ports.push_back({{"port", port.number},
                     {"role", to_string(adapter.find_port(port.number)->role)},
                     {"state_id", port.state},
                     {"physical_state_id", port.physical_state},
                     {"link_layer", port.link_layer},
                     {"bytes_per_second", port.bytes_per_second},
                     {"netdev", port.netdev},
                     {"guid", port.guid ? format_guid(*port.guid) : ""},
                     {"lid", port.lid},
                     {"mtu", port.mtu ? Json(port.mtu->active) : Json()},
                     {"bond", port.bond ? bond_json(*port.bond) : Json()},
                     {"roce", port.roce ? roce_json(*port.roce) : Json()}});
  }
  return {{"device", device.name},
          {"hca_type", device.hca_type},
          {"firmware", device.firmware},
          {"pcie_lanes", device.pcie.lanes},
          {"pcie_transfers_per_second", device.pcie.transfers_per_second},
          {"ports", ports}};
}

Json users_json(const host::Users* users, const std::string& device) {
  if (users == nullptr) return {};
  Json list = Json::array();
  if (!users->by_device.contains(device)) return list;
  for (const auto& [user, usage] : users->by_device.at(device)) {
    if (!usage.ended_at)
      list.push_back({{"job", user.job},
                      {"pod", user.pod_path()},
                      {"queue_pairs", usage.queue_pairs},
                      {"contexts", usage.contexts}});
  }
  return list;
}

Result<std::string> answer_host(const QueryContext& context) {
  const analysis::Snapshot snapshot = context.observe(kStaleAfter);
  const state::World& world = *snapshot.world;
  const auto* users = world.reading<host::Users>();
  Json devices = Json::array();
  for (const state::AdapterRecord& adapter : world.host->adapters) {
    if (adapter.device) devices.emplace_back(device_json(adapter))["users"] = users_json(users, adapter.name);
  }
  Json cables = Json::array();
  for (const state::Link& link : state::own_cables(world)) {
    const state::LinkEnd& end = link.near();
    const bool has_news = end.module() != nullptr || end.phy() != nullptr || end.own.cable->neighbor;
    if (end.own.port != nullptr && end.own.record->active_at && has_news)
      cables.push_back(CableAnswer::of(world, link));
  }
  return answers::dump(Json::object(
      {{"devices", devices}, {"cables", cables}, {"users_unseen", users != nullptr ? users->unseen : ""}}));
}

}  // namespace

Question host_question() { return {.routes = {{"host", answer_host}}}; }

}  // namespace ibx::app
