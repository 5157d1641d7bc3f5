#include "infiniband_exporter/state/adapters.h"

#include <set>

#include "infiniband_exporter/model/host_counters.h"

namespace ibx::state {
namespace {

using Records = std::map<std::string, AdapterRecord>;

bool record_links(LocalPortRecord& record, const host::Port& port, Time now, Duration window, bool has_rebooted) {
  const bool is_down = port.state == host::Port::kDown;
  const auto sent = record.link.trend.value(position_of(kTransmitData));
  const PortReading own = host::link_counters_of(port);
  bool changed = record.link.record(own, is_down, now, window);
  std::map<std::string, PortRecord> wires;
  for (const host::Wire& wire : port.wires) {
    PortRecord& kept = wires[wire.netdev] = std::move(record.wires[wire.netdev]);
    changed |=
        kept.record(host::link_counters_of(port, wire), is_down || port.has_down_member(wire.netdev), now, window);
  }
  record.wires = std::move(wires);
  // After a reboot, or a reload of the driver, no counter compares with the old one.
  if (has_rebooted || (own.has(kTransmitData) && own.get(kTransmitData) < sent)) {
    record.link.trend.restart(~Trend::Slots{0});
    for (auto& [netdev, wire] : record.wires) wire.trend.restart(~Trend::Slots{0});
  }
  return changed;
}

void list_cables(LocalPortRecord& record, const host::Device& device, const host::Port& port) {
  const bool is_virtual =
      device.is_virtual_function == true || device.manages_nvswitches || port.is_representor || port.is_unused_plane;
  std::map<std::string, LocalCableRecord> cables;
  for (const std::string& name : is_virtual ? std::vector<std::string>() : port.cable_names())
    cables[name] = std::move(record.cables[name]);
  record.cables = std::move(cables);
}

bool record_transport(LocalPortRecord& record, const host::Device& device, const host::Port& port, Duration window) {
  NamedTrend::Reading driver;
  for (const host::DriverCounter& counter : host::driver_counters()) {
    if (!host::is_judged(counter)) continue;
    const bool is_adapters = &port == &device.ports.front() && device.hw_counters.contains(counter.name);
    const host::Counters& counters =
        is_adapters && !port.hw_counters.contains(counter.name) ? device.hw_counters : port.hw_counters;
    if (const auto found = counters.find(counter.name); found != counters.end()) driver.emplace_back(*found);
  }
  NamedTrend::Reading ethernet;
  for (const host::RoceLink& link : port.roce ? std::span(port.roce->links) : std::span<const host::RoceLink>()) {
    for (const auto& [key, value] : link.statistics) {
      if (host::is_judged(key.statistic)) ethernet.emplace_back(name_of_statistic(link.netdev, key), value);
    }
  }
  record.ethernet.record(ethernet, device.time, window);  // Pauses are load, and wait for the next checkpoint.
  return record.driver.record(driver, device.time, window);
}

bool record_use(LocalPortRecord& record, const host::Port& port, Time now, Duration forget_after) {
  bool changed = host::has_carried_rdma(port) == true && !std::exchange(record.has_carried_rdma, true);
  if (port.state > host::Port::kDown) changed |= std::exchange(record.is_retired, false);
  if (port.state != host::Port::kActive) return changed;
  changed |= !std::exchange(record.active_at, now);
  const bool is_best = port.bytes_per_second >= record.best_bytes_per_second;
  record.best_has_expired = !is_best && port.bytes_per_second && now - record.best_at >= forget_after;
  if (is_best || record.best_has_expired) {
    changed |= std::exchange(record.best_bytes_per_second, *port.bytes_per_second) != port.bytes_per_second;
    record.best_at = now;
  }
  return changed;
}

// Returns whether there is something to store.
bool record_adapter(AdapterRecord& adapter, const std::shared_ptr<const host::Device>& device, const Watch& watch) {
  const bool is_known = !adapter.name.empty() && device->time <= adapter.seen_at;  // Scrapes that shared a reading.
  bool changed = std::exchange(adapter.name, device->name) != device->name;
  adapter.device = device;
  if (is_known) return changed;
  const bool has_rebooted = std::exchange(adapter.seen_at, device->time) < Time{};  // The clock starts at the boot.
  adapter.pci_address = device->pci_address;
  adapter.node_guid = device->node_guid;
  if (!device->driver.empty()) changed |= std::exchange(adapter.driver, device->driver) != device->driver;
  changed |= adapter.health.take(*device, watch.window);
  if (device->ports.empty()) return changed;
  changed |= adapter.ports.size() != device->ports.size();
  std::vector<LocalPortRecord> ports;
  ports.reserve(device->ports.size());
  for (const host::Port& port : device->ports) {
    const LocalPortRecord* earlier = adapter.find_port(port.number);
    LocalPortRecord& record = ports.emplace_back(earlier != nullptr ? *earlier : LocalPortRecord{port.number});
    changed |= record_links(record, port, device->time, watch.window, has_rebooted);
    list_cables(record, *device, port);
    record.guid = port.is_ethernet() ? 0 : port.guid.value_or(0);
    changed |= record_transport(record, *device, port, watch.window);
    changed |= record_use(record, port, device->time, watch.lifetimes.of_own_adapters());
  }
  adapter.ports = std::move(ports);
  return changed;
}

bool is_guid(const std::string& text) { return text.find_first_not_of("0:") != std::string::npos; }

// A virtual function gets a new GUID whenever it is handed out.
bool is_other_card(const AdapterRecord& record, const host::Device& device) {
  return is_guid(record.node_guid) && is_guid(device.node_guid) && record.node_guid != device.node_guid &&
         device.is_virtual_function != true;
}

// Names follow the order in which adapters are found, so they shift when one fails to appear.
Records take_matching(Records& earlier, const host::HostReading& reading) {
  Records matched;
  const auto match = [&](auto is_same) {
    for (const auto& device : reading.devices) {
      if (matched.contains(device->name)) continue;
      const auto is_it = [&](const auto& entry) { return is_same(entry.second, *device); };
      auto found = earlier.find(device->name);
      if (found == earlier.end() || !is_it(*found)) found = std::ranges::find_if(earlier, is_it);
      if (found != earlier.end()) matched[device->name] = std::move(earlier.extract(found).mapped());
    }
  };
  static constexpr auto kHasItsGuid = [](const AdapterRecord& record, const host::Device& device) {
    return record.node_guid == device.node_guid && is_guid(record.node_guid);
  };
  match([](const AdapterRecord& record, const host::Device& device) {
    return record.name == device.name && kHasItsGuid(record, device);
  });
  match(kHasItsGuid);
  match([](const AdapterRecord& record, const host::Device& device) {
    return record.name == device.name &&
           (record.pci_address == device.pci_address || record.pci_address.empty() || device.pci_address.empty());
  });
  match([](const AdapterRecord& record, const host::Device& device) {
    return !record.pci_address.empty() && record.pci_address == device.pci_address;
  });
  return matched;
}

// It was given to a guest or a container, or mlx5 has merged it with its neighbour into the device of their bond.
bool has_left_on_purpose(const AdapterRecord& adapter, const host::HostReading& reading) {
  const auto is_given_away = [&](const host::BareFunction& function) {
    return function.address == adapter.pci_address && function.is_given_away;
  };
  const auto is_its_bond = [&](const std::shared_ptr<const host::Device>& device) {
    const std::string_view slot = host::slot_of(adapter.pci_address);
    return !slot.empty() && slot == host::slot_of(device->pci_address) &&
           std::ranges::any_of(device->ports, [](const host::Port& port) { return port.bond.has_value(); });
  };
  return std::ranges::any_of(reading.bare_functions, is_given_away) ||
         std::ranges::any_of(reading.devices, is_its_bond);
}

}  // namespace

HostRecord with_reading(HostRecord host, const host::HostReading& reading, const Watch& watch,
                        Transitions& transitions) {
  host.read_at = reading.time;
  host.hanging = reading.hanging;
  host.late = reading.late;
  host.bare_functions = reading.bare_functions;
  host.kernel_log_error = reading.kernel_log ? std::nullopt : std::optional(reading.kernel_log.error());
  if (reading.kernel_log) host.kernel_log_overflowed_at = (*reading.kernel_log)->overflowed_at;
  const std::size_t earlier_count = host.adapters.size();
  Records earlier;
  bool changed = false;
  for (AdapterRecord& adapter : host.adapters) {
    changed |= adapter.health.take_boot(reading.boot_id);
    if (reading.boot_id.empty())
      changed |= adapter.health.drop_lines_of_earlier_boots(reading.kernel_log.value_or(nullptr).get(),
                                                            adapter.pci_address, adapter.name);
    earlier[adapter.name] = std::move(adapter);
  }

  Records next = take_matching(earlier, reading);
  for (const auto& device : reading.devices) {
    AdapterRecord& adapter = next[device->name];
    if (is_other_card(adapter, *device)) {
      transitions.replaced_adapters.push_back(device->name);
      changed = true;
    }
    changed |= adapter.health.take_boot(reading.boot_id);
    changed |= record_adapter(adapter, device, watch);
    adapter.is_missing = false;
    adapter.has_verbs = reading.with_verbs ? std::optional(reading.with_verbs->contains(device->name)) : std::nullopt;
  }
  for (auto& [name, adapter] : earlier) {
    const bool is_taken = next.contains(name);
    if (is_taken || !host.is_unread(name)) {
      adapter.device.reset();
      if (!adapter.is_needed() || has_left_on_purpose(adapter, reading)) continue;
      if (reading.time - adapter.seen_at >= watch.lifetimes.of_own_adapters()) {
        transitions.expired_adapters.push_back(name);
        continue;
      }
      if (is_taken) adapter.name = adapter.pci_address;
      adapter.is_missing = reading.is_wanted(adapter.name);
    }
    next.try_emplace(adapter.name, adapter);
  }
  host.adapters.clear();
  for (auto& [name, adapter] : next) {
    if (reading.kernel_log) changed |= adapter.health.take(**reading.kernel_log, adapter.pci_address, name);
    host.adapters.push_back(std::move(adapter));
  }
  changed |= assign_roles(host.adapters, watch.lifetimes.of_own_adapters());
  if (changed || host.adapters.size() != earlier_count) ++host.revision;
  return host;
}

}  // namespace ibx::state
