// The part of the store that an operator's `forget` works on.
#include "infiniband_exporter/base/numbered.h"
#include "infiniband_exporter/state/adapters.h"
#include "infiniband_exporter/state/names.h"
#include "infiniband_exporter/state/store.h"

namespace ibx::state {

bool Store::forget(const OperatorAction& action) {
  const Parts& parts = world_.watch.parts;
  const bool is_memory_unread = world_.memory_trouble && world_.memory_trouble->kind == MemoryTrouble::Kind::unread;
  const bool awaits_fabric = parts.fabric && world_.discovery.count == 0;
  if (is_memory_unread || awaits_fabric || (parts.host && !world_.host->read_at)) return false;
  auto places = formats::Places::parse_some(action.rule.match, formats::NameIndex(known_devices(world_)));
  if (!places || !action.is_for(world_)) return true;
  const auto& forgetting =
      world_.transitions.forgotten.emplace_back(Transitions::Forgetting{std::move(*places), action.made_at});
  if (world_.topology) forget_on_fabric(forgetting);
  forget_on_host(forgetting.places);
  if (world_.cluster) forget_in_cluster(forgetting.places);
  names_have_changed_ = true;
  return true;
}

void Store::forget_on_fabric(const Transitions::Forgetting& forgetting) {
  const Topology& topology = *world_.topology;
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    for (const Port& port : topology.devices[index].ports) {
      if (forgetting.places.touches(world_.place_at(index, port)))
        start_afresh(topology.devices[index].guid, port.number);
    }
  }
  Departures kept = *world_.departures;
  const auto is_meant = [&](const Place& place, Time since) {
    return since <= forgetting.until && forgetting.places.touches(place);
  };
  std::set<Guid> cut_loose;
  std::erase_if(kept.links, [&](const LostLink& link) {
    const bool goes = is_meant({link.guid, link.port, "", link.peer.guid, link.peer_port, link.peer.name}, link.since);
    if (goes) cut_loose.insert(link.peer.guid);
    return goes;
  });
  // A vanished device goes with the last cable that led to it.
  for (const LostLink& link : kept.links) cut_loose.erase(link.peer.guid);
  std::erase_if(kept.devices, [&](const VanishedDevice& device) {
    return cut_loose.contains(device.identity.guid) || is_meant(place_of(device.identity), device.since);
  });
  std::erase_if(kept.slowed_links,
                [&](const SlowedLink& link) { return is_meant({link.guid, link.port, "", link.peer}, link.since); });
  std::erase_if(world_.departed, [&](const auto& record) { return kept.find_device(record->guid) == nullptr; });
  world_.departures = std::make_shared<const Departures>(std::move(kept));
}

void Store::start_afresh(Guid guid, unsigned port) {
  if (world_.find_physical(guid) != nullptr) edit_physical(guid).start_afresh(port);
  const auto index = world_.topology->find(guid);
  if (!index || !world_.devices[*index]) return;
  auto record = std::make_shared<DeviceRecord>(*world_.devices[*index]);
  for (PortRecord& kept : record->ports) {
    if (kept.number == port) kept.start_afresh();
  }
  ++record->revision;
  world_.devices[*index] = std::move(record);
}

// A member that answers has to forget by itself. Of one that is silent, only its last answer is left.
void Store::forget_in_cluster(const formats::Places& places) {
  Cluster cluster = *world_.cluster;
  for (Member& member : cluster.members) {
    if (member.is_answering()) continue;
    MemberReport report = *member.report;
    const auto is_meant = [&](const auto& entry) { return places.touches(entry.place); };
    if (std::erase_if(report.findings, is_meant) + std::erase_if(report.ports, is_meant) > 0)
      member.report = std::make_shared<const MemberReport>(std::move(report));
  }
  cluster.index();
  take(std::make_shared<const Cluster>(std::move(cluster)));
}

void Store::forget_on_host(const formats::Places& places) {
  if (!places.names_local_adapter()) return;
  HostRecord host = *world_.host;
  std::erase_if(host.adapters, [&](const AdapterRecord& adapter) {
    return adapter.is_missing && places.touches({.device = adapter.name});
  });
  for (AdapterRecord& adapter : host.adapters) {
    if (places.touches({.device = adapter.name})) adapter.health.forget();
    for (LocalPortRecord& port : adapter.ports) {
      if (!places.touches({.port = port.number, .device = adapter.name})) continue;
      port.link.start_afresh();
      for (auto& [netdev, wire] : port.wires) wire.start_afresh();
      for (auto& [name, cable] : port.cables) cable.physical.start_afresh(port.number);
      port.best_bytes_per_second = 0;
      const host::Port* present = adapter.device ? find_numbered(adapter.device->ports, port.number) : nullptr;
      port.is_retired = present != nullptr && present->state == host::Port::kDown;
      if (port.is_retired) port.active_at.reset();
    }
  }
  assign_roles(host.adapters, world_.watch.lifetimes.of_own_adapters());
  ++host.revision;
  world_.host = std::make_shared<const HostRecord>(std::move(host));
}

}  // namespace ibx::state
