#include "infiniband_exporter/api/cable_list.h"
#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/api/values.h"

namespace ibx::api {
namespace {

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
                     {"mtu", or_null(link.mtu)},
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
    members.push_back({{"netdev", member.netdev}, {"up", or_null(member.link_up)}, {"active", or_null(member.active)}});
  }
  return {{"name", bond.name},
          {"mode", bond.mode},
          {"bytes_per_second", or_null(bond.bytes_per_second())},
          {"members", members}};
}

Json device_json(const state::AdapterRecord& adapter) {
  const host::Device& device = *adapter.device;
  Json ports = Json::array();
  for (const host::Port& port : device.ports) {
    ports.push_back({{"port", port.number},
                     {"role", to_string(adapter.find_port(port.number)->role)},
                     {"state_id", or_null(port.state)},
                     {"physical_state_id", or_null(port.physical_state)},
                     {"link_layer", port.link_layer},
                     {"bytes_per_second", or_null(port.bytes_per_second)},
                     {"netdev", port.netdev},
                     {"guid", port.guid ? format_guid(*port.guid) : ""},
                     {"lid", or_null(port.lid)},
                     {"mtu", port.mtu ? Json(port.mtu->active) : Json()},
                     {"bond", port.bond ? bond_json(*port.bond) : Json()},
                     {"roce", port.roce ? roce_json(*port.roce) : Json()}});
  }
  return {{"device", device.name},
          {"hca_type", device.hca_type},
          {"firmware", device.firmware},
          {"pcie_lanes", or_null(device.pcie.lanes)},
          {"pcie_transfers_per_second", or_null(device.pcie.transfers_per_second)},
          {"ports", ports}};
}

}  // namespace

std::string host_json(const state::World& world) {
  Json devices = Json::array();
  for (const state::AdapterRecord& adapter : world.host->adapters) {
    if (adapter.device) devices.push_back(device_json(adapter));
  }
  Json cables = Json::array();
  for (const ListedCable& cable : list_own_cables(world)) {
    if (cable.own->port != nullptr &&
        (cable.own->module() != nullptr || !cable.own->physical().phy.empty() || cable.own->record->neighbor))
      cables.push_back(cable_json(world, cable));
  }
  return dump(Json::object({{"devices", devices}, {"cables", cables}})) + '\n';
}

}  // namespace ibx::api
