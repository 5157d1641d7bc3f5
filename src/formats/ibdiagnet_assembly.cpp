// Makes of a dump's tables the topology and the readings that a fabric would have given.
#include <algorithm>
#include <bit>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/ibdiagnet_tables.h"

namespace ibx::formats {
namespace {

using DumpNode = IbdiagnetTables::Node;
using PortRows = IbdiagnetTables::PortRows;

void add_devices_of(Guid node_guid, const DumpNode& node, Topology& topology, std::map<PortId, DeviceIndex>& indexes) {
  const auto add_device = [&](const PortRows* management) {
    Device& device = topology.devices.emplace_back(Device{*node.identity});
    device.model = node.model;
    device.system_guid = node.system_guid;
    if (!node.labels.empty() && device.is_switch())
      device.labels = std::make_shared<const std::map<unsigned, std::string>>(node.labels);
    if (management == nullptr) return;
    device.guid = management->guid;
    device.lid = management->lid;
    device.lmc = management->lmc;
    device.runs_subnet_manager = management->runs_subnet_manager;
  };
  const auto rows_at = [&](std::uint8_t number) {
    const auto found = node.ports.find(number);
    return found != node.ports.end() && found->second.port ? &found->second : nullptr;
  };
  const bool is_switch = node.identity->is_switch();
  if (is_switch) add_device(rows_at(0));
  const PortRows* previous = nullptr;
  for (unsigned number = 1; number <= node.port_count; ++number) {
    const PortRows* rows = rows_at(number);
    if (!is_switch) {
      if (rows == nullptr || rows->port->state == PortState::down) continue;
      const bool is_plane = previous != nullptr && previous->guid == rows->guid;
      if (!is_plane) add_device(rows);
      previous = rows;
    }
    topology.devices.back().ports.emplace_back(rows != nullptr ? *rows->port : Port{.state = PortState::down}).number =
        number;
    if (rows != nullptr) indexes[{node_guid, number}] = topology.devices.size() - 1;
  }
}

Topology topology_of(const IbdiagnetTables& tables) {
  Topology topology;
  std::map<PortId, DeviceIndex> indexes;
  for (const auto& [guid, node] : tables.nodes) {
    if (node.identity) add_devices_of(guid, node, topology, indexes);
  }
  const auto peer_of = [&](PortId id) { return tables.nodes.at(id.first).ports.at(id.second).peer; };
  for (const auto& [id, index] : indexes) {
    Port& port = *topology.devices[index].find_port(id.second);
    const auto peer = indexes.find(peer_of(id));
    if (peer != indexes.end() && peer_of(peer->first) == id) {
      port.peer = peer->second;
      port.peer_port = peer->first.second;
    } else {
      port.peer_is_silent = has_link(port.state);
    }
  }
  topology.finish();
  return topology;
}

// Turns the rise into the reading that came before the totals. Where it is larger than the total, that was the first.
PortReading reading_before(PortReading& totals, PortReading rise) {
  rise.present &= totals.present & ~totals.saturated;  // The rise of a counter that is stuck is always 0.
  for (CounterSet rest = rise.present; rest != 0; rest &= rest - 1) {
    const int id = std::countr_zero(rest);
    if (rise.values[id] > totals.values[id]) totals.values.set(id, totals.values[id] + rise.values[id]);
    rise.values.set(id, totals.values[id] - rise.values[id]);
  }
  rise.number = totals.number;
  return rise;
}

DeviceReading counters_of_device(const Device& device, DumpNode& node, Duration pause) {
  DeviceReading reading{.tick = node.tick};
  DeviceReading earlier{.time = Time(pause)};
  for (const Port& port : device.ports) {
    const auto rows = node.ports.find(port.number);
    if (!has_link(port.state) || rows->second.totals.present == 0) continue;
    PortReading& totals = reading.ports.emplace_back(std::move(rows->second.totals));
    totals.number = port.number;
    if (rows->second.rise.present != 0) earlier.ports.push_back(reading_before(totals, std::move(rows->second.rise)));
  }
  reading.contact = reading.ports.empty() ? Contact::unknown : Contact::answered;
  if (!earlier.ports.empty()) reading.earlier = std::make_shared<const DeviceReading>(std::move(earlier));
  return reading;
}

RegisterReading registers_of(RegisterSet set, const Device& device, const DumpNode& node) {
  RegisterReading reading{.guid = device.guid, .set = set};
  if (set == RegisterSet::hardware && device.is_switch()) reading.hardware = node.hardware;
  for (const Port& port : device.ports) {
    const PortRows* rows = has_link(port.state) ? &node.ports.at(port.number) : nullptr;
    if (rows != nullptr && set == RegisterSet::phy && rows->phy) {
      PortPhy& phy = reading.phy.emplace_back(*rows->phy);
      phy.number = port.number;
      phy.fec_mode = rows->fec_mode;
    }
    if (rows != nullptr && set == RegisterSet::cable && rows->module) {
      PortModule& module = reading.modules.emplace_back(*rows->module);
      module.number = port.number;
      // Which of a module's lanes a narrower link uses is not in the dump.
      if (port.rate.lanes < 4) module.receive_watts = module.transmit_watts = {};
    }
  }
  const bool has_any = !reading.phy.empty() || !reading.modules.empty() || reading.hardware.celsius ||
                       !reading.hardware.firmware.empty();
  reading.status.outcome = has_any ? RegisterStatus::Outcome::read : RegisterStatus::Outcome::lacking;
  return reading;
}

DeviceFacts facts_of(const Device& device, DumpNode& node) {
  DeviceFacts facts{node.hardware.psid, node.hardware.firmware, node.hardware.celsius};
  const auto rows = node.ports.find(device.is_switch() ? 0 : device.ports.front().number);
  if (rows == node.ports.end() || rows->second.p_keys.empty()) return facts;
  std::ranges::sort(rows->second.p_keys);
  facts.p_keys.emplace();
  for (const auto& [position, key] : rows->second.p_keys) {
    if ((key & ~Partition::kFullMember) != 0) facts.p_keys->push_back(key);
  }
  return facts;
}

}  // namespace

Result<FabricDump> assemble_dump(IbdiagnetTables& tables) {
  FabricDump dump{{.taken_at = tables.date.value_or(WallTime()), .is_dated = tables.date.has_value()},
                  topology_of(tables)};
  const std::vector<Device>& devices = dump.topology.devices;
  if (edges_of(dump.topology).empty())
    return fail("it has no topology: the sections NODES, PORTS and LINKS are needed, with their rows");
  Inventory inventory;
  dump.counters.reserve(devices.size());
  for (const Device& device : devices) {
    DumpNode& node = tables.nodes.at(device.node_guid);
    dump.info.has_counters |=
        dump.counters.emplace_back(counters_of_device(device, node, tables.pause)).contact == Contact::answered;
    dump.info.has_rises |= dump.counters.back().earlier != nullptr;
    if (DeviceFacts facts = facts_of(device, node);
        !facts.board.empty() || !facts.firmware.empty() || facts.celsius || facts.p_keys)
      inventory.emplace(device.guid, std::move(facts));
  }
  dump.inventory = std::make_shared<const Inventory>(std::move(inventory));
  for (const RegisterSet set : kRegisterSets) {
    std::vector<RegisterReading> readings;
    for (const Device& device : devices) {
      if (set != RegisterSet::hardware || device.is_switch())
        readings.push_back(registers_of(set, device, tables.nodes.at(device.node_guid)));
    }
    if (std::ranges::any_of(readings, [](const RegisterReading& reading) {
          return reading.status.outcome == RegisterStatus::Outcome::read;
        }))
      std::ranges::move(readings, std::back_inserter(dump.registers));
  }
  if (!tables.omissions.empty())
    dump.info.omissions =
        "ibdiagnet was set to leave out " + join({tables.omissions.begin(), tables.omissions.end()}, ", ");
  dump.info.notes = tables.notes;
  dump.info.damage = tables.damage;
  dump.tables = std::move(tables.forwarding);
  for (const Device& device : devices) {
    if (device.is_switch() && tables.adaptive_switches && !tables.adaptive_switches->contains(device.node_guid))
      dump.static_switches.insert(device.guid);
  }
  std::ranges::sort(tables.managers, {}, &SubnetManager::guid);
  if (!tables.managers.empty()) dump.managers = {.found = std::move(tables.managers), .silent = {}, .complete = true};
  return dump;
}

}  // namespace ibx::formats
