#include "infiniband_exporter/analysis/checks/changed_links.h"

namespace ibx::analysis {

std::vector<Edge> changed_edges(const state::World& world, const state::History& history,
                                std::span<const Finding> standing) {
  const Topology& topology = *world.topology;
  std::vector<std::bitset<256>> chosen(topology.devices.size());  // By device and port.
  const auto choose = [&](DeviceIndex index, const Port& port) {
    chosen[index].set(port.number);
    if (port.has_peer()) chosen[port.peer].set(port.peer_port);
  };
  const auto choose_at = [&](const Place::Key& key) {
    if (const Port* port = key.port ? topology.find_port(key.guid, *key.port) : nullptr)
      choose(*topology.find(key.guid), *port);
  };
  for (const auto& [key, link] : history.links) choose_at(key);
  for (const Finding& finding : standing) choose_at(finding.place.key());

  // This host's ports have counters in sysfs too, which a sweep knows nothing of.
  for (const state::AdapterRecord& adapter : world.host->adapters) {
    for (const state::LocalPortRecord& own : adapter.ports) {
      const auto index = topology.find(own.guid);
      if (!index) continue;
      for (const Port& port : topology.devices[*index].ports) choose(*index, port);
    }
  }

  bool has_sample = false;
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    const Device& device = topology.devices[index];
    const state::DeviceRecord* record = world.devices[index].get();
    const bool is_followed = world.follows(device);
    const bool is_left_to_others = !is_followed && record == nullptr;
    const bool has_answered = is_followed && record != nullptr && record->contact == Contact::answered;
    for (const Port& port : device.ports) {
      const bool is_unchanged = port.state == PortState::active && index != topology.local_device &&
                                (is_left_to_others || (has_answered && record->unchanged_ports[port.number]));
      const bool is_sample = !has_sample && is_unchanged && has_answered && edge_at(topology, index, port);
      if (!is_unchanged || is_sample) choose(index, port);
      has_sample = has_sample || is_sample;
    }
  }

  std::vector<Edge> links;
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    if (chosen[index].none()) continue;
    for (const Port& port : topology.devices[index].ports) {
      const auto link = chosen[index][port.number] ? edge_at(topology, index, port) : std::nullopt;
      if (link && link->near.port == &port) links.push_back(*link);
    }
  }
  return links;
}

}  // namespace ibx::analysis
