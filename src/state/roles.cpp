#include <set>

#include "infiniband_exporter/model/host_counters.h"
#include "infiniband_exporter/state/adapters.h"

namespace ibx::state {
namespace {

using host::Role;

constexpr unsigned kMostManagementPorts = 2;

struct Candidate {
  const host::Device& device;
  const host::Port& port;
  LocalPortRecord& record;
  bool is_in_service = false;
  std::optional<Role> role{};  // None: an Ethernet port without RDMA traffic, which only its neighbours can explain.
};

// It has a link, or shows that it had one. A port that loses its link keeps its LID, its address and its counters.
bool is_in_service(const host::Port& port, const LocalPortRecord& record, Time now, Duration forget_after) {
  if (port.state != host::Port::kDown || (record.active_at && now - *record.active_at < forget_after)) return true;
  // The counters of an unused plane may be those of the whole adapter.
  if (record.is_retired || port.is_unused_plane) return false;
  const PortReading counters = host::link_counters_of(port);
  // rxe counts a link-down when it is added to an interface that has none.
  const bool never_had_carrier =
      std::ranges::any_of(port.wires, [](const host::Wire& wire) { return wire.carrier_gains == 0U; });
  if ((counters.get(kLinkDowned) > 0U && !never_had_carrier) || counters.get(kTransmitData) > 0U ||
      counters.get(kReceiveData) > 0U)
    return true;
  if (!port.is_ethernet()) return port.lid > 0U && port.lid < 0xc000U;
  return host::has_carried_rdma(port) == true || port.has_routable_gid() ||
         std::ranges::any_of(port.wires, [](const host::Wire& wire) { return wire.carrier_gains > 0U; });
}

std::optional<Role> role_by_itself(const Candidate& candidate, bool is_auxiliary, bool has_infiniband) {
  const auto& [device, port, record, in_service, role] = candidate;
  if (device.manages_nvswitches || is_auxiliary) return Role::management;
  if (device.is_virtual_function == true || port.is_representor) return Role::virtual_port;
  if (!in_service) return Role::spare;
  // Some drivers count no traffic. Beside InfiniBand rails, such a port is for management.
  const bool may_carry_rdma = record.has_carried_rdma || host::has_carried_rdma(port).value_or(!has_infiniband);
  if (!port.is_ethernet() || may_carry_rdma || device.serves_virtual_functions) return Role::data;
  if (port.state == host::Port::kDown && record.active_at && record.role != Role::spare) return record.role;
  return std::nullopt;
}

// In a virtual machine the rails themselves are virtual functions. One that a pod has returned has no GUID or address.
bool is_rail_of_a_guest(const Candidate& candidate) {
  const auto& [device, port, record, in_service, role] = candidate;
  if (!device.is_in_guest || !in_service) return false;
  return port.is_ethernet() ? record.is_needed || (record.has_carried_rdma && port.has_routable_gid())
                            : port.guid.has_value();
}

// A node that has just booted has carried nothing yet. Its rails are then the best of its kinds of Ethernet adapter.
void explain_unused_ethernet(std::vector<Candidate>& candidates) {
  struct Kind {
    bool has_address = false;
    double bytes_per_second = 0;
    unsigned ports = 0;
    bool is_used = false;

    auto operator<=>(const Kind&) const = default;
  };
  std::map<std::string, Kind> kinds;
  unsigned infiniband_ports = 0;
  unsigned ethernet_ports = 0;
  bool has_other_rails = std::ranges::any_of(candidates, is_rail_of_a_guest);
  for (const auto& [device, port, record, in_service, role] : candidates) {
    if (role == Role::management || role == Role::virtual_port) continue;
    if (!port.is_ethernet()) {
      has_other_rails = has_other_rails || in_service;
      ++infiniband_ports;
    } else if (in_service) {
      ++ethernet_ports;
      Kind& kind = kinds[device.kind()];
      kind = {
          kind.has_address || port.has_routable_gid(),
          std::max(kind.bytes_per_second, port.state == host::Port::kActive ? port.bytes_per_second.value_or(0) : 0),
          kind.ports + 1, kind.is_used || role == Role::data};
    }
  }
  Kind best;
  for (const auto& [name, kind] : kinds) best = std::max(best, kind);
  // InfiniBand ports without a link may be the rails too, unless the Ethernet ports are too many to be for management.
  has_other_rails =
      has_other_rails || (infiniband_ports > 0 && ethernet_ports <= std::max(infiniband_ports, kMostManagementPorts));
  for (Candidate& candidate : candidates) {
    if (candidate.role) continue;
    const Kind& kind = kinds[candidate.device.kind()];
    const bool lacks_only_addresses =
        std::pair(kind.bytes_per_second, kind.ports) > std::pair(best.bytes_per_second, best.ports) &&
        (kind.ports > kMostManagementPorts || candidate.record.role == Role::data);
    candidate.role =
        !has_other_rails && (kind.is_used || kind == best || lacks_only_addresses) ? Role::data : Role::management;
  }
}

// A port that never had a link is a rail if most cards of its board beside a GPU use the same port, and its own GPUs
// are short of such cards. So unused second ports, cards without a GPU and hosts with four rails of eight stay as they
// are.
bool is_rail_by_layout(const Candidate& spare, const std::vector<Candidate>& candidates) {
  const host::Device& device = spare.device;
  if (spare.role != Role::spare || spare.record.is_retired || spare.port.is_unused_plane || !device.gpu_path)
    return false;
  unsigned same_ports = 0;
  unsigned in_use = 0;
  std::set<std::string> serving_its_gpus;
  for (const Candidate& other : candidates) {
    if (!other.device.gpu_path || other.device.kind() != device.kind() || other.role == Role::virtual_port) continue;
    const bool is_used = other.is_in_service && other.role == Role::data;
    if (other.is_in_service && other.device.card() == device.card()) return false;
    if (is_used && other.device.gpu_path->gpus == device.gpu_path->gpus) serving_its_gpus.insert(other.device.card());
    const bool is_same_function = other.device.pci_address.back() == device.pci_address.back();
    if (!is_same_function || other.port.number != spare.port.number) continue;
    ++same_ports;
    in_use += is_used ? 1 : 0;
  }
  return 2 * in_use > same_ports && serving_its_gpus.size() < device.gpu_path->gpus.size();
}

}  // namespace

bool assign_roles(std::vector<AdapterRecord>& adapters, Duration forget_after) {
  std::set<std::string_view> functions_with_verbs;
  for (const AdapterRecord& adapter : adapters) {
    if (adapter.device && adapter.has_verbs == true && !adapter.pci_address.empty())
      functions_with_verbs.insert(adapter.pci_address);
  }
  const bool has_infiniband = std::ranges::any_of(adapters, [&](const AdapterRecord& adapter) {
    return adapter.device && !adapter.device->manages_nvswitches &&
           std::ranges::any_of(adapter.device->ports, [&](const host::Port& port) {
             return port.link_layer == "InfiniBand" &&
                    is_in_service(port, *adapter.find_port(port.number), adapter.seen_at, forget_after);
           });
  });
  std::vector<Candidate> candidates;
  for (AdapterRecord& adapter : adapters) {
    if (!adapter.device || adapter.device->ports.empty()) continue;
    // ConnectX-8 has a second device on its function, for subnet management alone.
    const bool is_auxiliary = adapter.has_verbs == false && functions_with_verbs.contains(adapter.pci_address);
    for (std::size_t index = 0; index < std::min(adapter.ports.size(), adapter.device->ports.size()); ++index) {
      Candidate& candidate =
          candidates.emplace_back(Candidate{*adapter.device, adapter.device->ports[index], adapter.ports[index]});
      candidate.is_in_service = is_in_service(candidate.port, candidate.record, adapter.seen_at, forget_after);
      candidate.role = role_by_itself(candidate, is_auxiliary, has_infiniband);
    }
  }
  explain_unused_ethernet(candidates);
  for (Candidate& candidate : candidates) {
    candidate.record.never_came_up = is_rail_by_layout(candidate, candidates);
    if (candidate.record.never_came_up) candidate.role = Role::data;
  }
  const bool has_data_port = std::ranges::count(candidates, Role::data, &Candidate::role) > 0;
  const bool has_rail = has_data_port || std::ranges::any_of(candidates, is_rail_of_a_guest);
  bool changed = false;
  for (const Candidate& candidate : candidates) {
    // A function that its hypervisor has not set up has a link, and stays down or initializing.
    const host::Port& port = candidate.port;
    const bool awaits_hypervisor = !has_rail && candidate.device.is_in_guest && !candidate.record.is_retired &&
                                   (port.state == host::Port::kInitializing ||
                                    (port.state == host::Port::kDown && port.physical_state == host::Port::kLinkUp));
    const bool is_needed =
        candidate.role == Role::data || (!has_data_port && is_rail_of_a_guest(candidate)) || awaits_hypervisor;
    changed |= std::exchange(candidate.record.role, *candidate.role) != candidate.role;
    changed |= std::exchange(candidate.record.is_needed, is_needed) != is_needed;
  }
  return changed;
}

}  // namespace ibx::state
