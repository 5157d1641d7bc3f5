#include "infiniband_exporter/model/users.h"
#include "infiniband_exporter/questions/cable.h"
#include "infiniband_exporter/questions/question.h"

namespace ibx::app {
namespace {

using Priorities = std::optional<std::vector<unsigned>>;  // Those for which a setting is on. None if it is not known.

struct HostAnswer {
  struct RoceLink {
    std::string netdev{};
    std::optional<std::uint64_t> mtu{};
    std::optional<std::string> trust{};
    Priorities pfc{};
    Priorities ecn_np{};
    Priorities ecn_rp{};
    IBX_JSON(netdev, mtu, trust, pfc, ecn_np, ecn_rp)
  };
  struct Roce {
    std::optional<unsigned> priority{};
    std::vector<RoceLink> links{};
    IBX_JSON(priority, links)
  };
  struct BondMember {
    std::string netdev{};
    std::optional<bool> up{};
    std::optional<bool> active{};
    IBX_JSON(netdev, up, active)
  };
  struct Bond {
    std::string name{};
    std::string mode{};
    std::optional<double> bytes_per_second{};
    std::vector<BondMember> members{};
    IBX_JSON(name, mode, bytes_per_second, members)
  };
  struct Port {
    unsigned port = 0;
    std::string role{};
    std::optional<std::uint64_t> state_id{};
    std::optional<std::uint64_t> physical_state_id{};
    std::string link_layer{};
    std::optional<double> bytes_per_second{};
    std::string netdev{};
    std::string guid{};
    std::optional<std::uint64_t> lid{};
    std::optional<unsigned> mtu{};
    std::optional<Bond> bond{};
    std::optional<Roce> roce{};
    IBX_JSON(port, role, state_id, physical_state_id, link_layer, bytes_per_second, netdev, guid, lid, mtu, bond, roce)
  };
  struct User {
    std::string job{};
    std::string pod{};
    std::optional<unsigned> queue_pairs{};
    std::optional<unsigned> contexts{};
    IBX_JSON(job, pod, queue_pairs, contexts)
  };
  struct Adapter {
    std::string device{};
    std::string hca_type{};
    std::string firmware{};
    std::optional<std::uint64_t> pcie_lanes{};
    std::optional<double> pcie_transfers_per_second{};
    std::vector<Port> ports{};
    std::optional<std::vector<User>> users{};
    IBX_JSON(device, hca_type, firmware, pcie_lanes, pcie_transfers_per_second, ports, users)
  };

  std::vector<Adapter> devices{};
  std::vector<CableAnswer> cables{};
  std::string users_unseen{};
  IBX_JSON(devices, cables, users_unseen)
};

Priorities priorities_where(const host::ByPriority& is_on) {
  Priorities priorities;
  for (unsigned priority = 0; priority < host::kPriorities; ++priority) {
    if (!is_on[priority].has_value()) continue;
    if (!priorities) priorities.emplace();
    if (*is_on[priority]) priorities->push_back(priority);
  }
  return priorities;
}

HostAnswer::Roce roce_answer(const host::Roce& roce) {
  HostAnswer::Roce answer;
  if (roce.priority) answer.priority = roce.priority->value;
  for (const host::RoceLink& link : roce.links) {
    host::ByPriority pfc{};
    for (unsigned priority = 0; link.dcb && link.dcb->pfc && priority < host::kPriorities; ++priority)
      pfc[priority] = (*link.dcb->pfc >> priority & 1U) != 0;
    answer.links.push_back({link.netdev,
                            link.mtu,
                            {},
                            priorities_where(pfc),
                            priorities_where(link.ecn_notification),
                            priorities_where(link.ecn_reaction)});
    if (link.dcb) answer.links.back().trust = link.dcb->dscp_priorities.empty() ? "pcp" : "dscp";
  }
  return answer;
}

HostAnswer::Port port_answer(const host::Port& port, host::Role role) {
  HostAnswer::Port answer{.port = port.number,
                          .role = std::string(to_string(role)),
                          .state_id = port.state,
                          .physical_state_id = port.physical_state,
                          .link_layer = port.link_layer,
                          .bytes_per_second = port.bytes_per_second,
                          .netdev = port.netdev,
                          .guid = port.guid ? format_guid(*port.guid) : "",
                          .lid = port.lid};
  if (port.mtu) answer.mtu = port.mtu->active;
  if (port.roce) answer.roce = roce_answer(*port.roce);
  if (!port.bond) return answer;
  answer.bond = {port.bond->name, port.bond->mode, port.bond->bytes_per_second()};
  for (const host::BondMember& member : port.bond->members)
    answer.bond->members.push_back({member.netdev, member.link_up, member.active});
  return answer;
}

HostAnswer::Adapter adapter_answer(const state::AdapterRecord& adapter, const host::Users* users) {
  const host::Device& device = *adapter.device;
  HostAnswer::Adapter answer{device.name, device.hca_type, device.firmware, device.pcie.lanes,
                             device.pcie.transfers_per_second};
  for (const host::Port& port : device.ports)
    answer.ports.push_back(port_answer(port, adapter.find_port(port.number)->role));
  if (users == nullptr) return answer;
  answer.users.emplace();
  if (!users->by_device.contains(adapter.name)) return answer;
  for (const auto& [user, usage] : users->by_device.at(adapter.name)) {
    if (!usage.ended_at) answer.users->push_back({user.job, user.pod_path(), usage.queue_pairs, usage.contexts});
  }
  return answer;
}

Result<HostAnswer> answer_host(const QueryContext& context) {
  const analysis::Snapshot snapshot = context.observe(kStaleAfter);
  const state::World& world = *snapshot.world;
  const auto* users = world.reading<host::Users>();
  HostAnswer answer{.users_unseen = users != nullptr ? users->unseen : ""};
  for (const state::AdapterRecord& adapter : world.host->adapters) {
    if (adapter.device) answer.devices.push_back(adapter_answer(adapter, users));
  }
  for (const state::Link& link : state::own_cables(world)) {
    const state::LinkEnd& end = link.near();
    const bool has_news = end.module() != nullptr || end.phy() != nullptr || end.own.cable->neighbor;
    if (end.own.port != nullptr && end.own.record->active_at && has_news)
      answer.cables.push_back(CableAnswer::of(world, link));
  }
  return answer;
}

}  // namespace

Question host_question() { return {.routes = {{"host", as_json<answer_host>}}}; }

}  // namespace ibx::app
