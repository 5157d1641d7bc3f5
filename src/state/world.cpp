#include "infiniband_exporter/state/world.h"

#include "infiniband_exporter/model/wait_tick.h"

namespace ibx::state {
namespace {

enum class Part : std::uint8_t { fabric, switches, hcas, managers, host };

// Calls `visit` for each thing that is watched, with the time at which it was last asked for.
template <class Visit>
void for_each_reading(const World& world, Visit visit) {
  if (world.watch.parts.host) {
    visit(Part::host, world.host->read_at);
    for (const AdapterRecord& adapter : world.host->adapters) {
      if (adapter.device && std::ranges::count(world.host->hanging, adapter.name) == 0)
        visit(Part::host, adapter.seen_at);
    }
  }
  if (!world.watch.parts.fabric) return;
  if (!world.fabric_is_current() || world.sweep_error || !world.swept_at) {
    visit(Part::fabric, world.swept_at);
    return;
  }
  if (world.agenda.subnet_managers && world.watch.shard.reports_whole_fabric()) {
    visit(Part::managers, world.managers.complete ? std::optional(world.managers.time) : std::nullopt);
  }
  for (DeviceIndex index = 0; index < world.devices.size(); ++index) {
    const Device& device = world.topology->devices[index];
    if (!world.asks(device) || !is_unicast(device.lid)) continue;
    visit(device.is_switch() ? Part::switches : Part::hcas,
          world.devices[index] ? world.devices[index]->asked_at : std::nullopt);
  }
}

}  // namespace

bool ActiveSilence::covers(const Finding& finding, WallTime now) const {
  const bool names_host = finding.place.is_whole_host && finding.place.is_local() && places.names_local_adapter();
  return !rule.has_ended(now) && (rule.checks.empty() || std::ranges::count(rule.checks, finding.check) > 0) &&
         (rule.match.empty() || names_host || places.touches(finding.place));
}

const AdapterRecord* HostRecord::find_adapter(const std::string& name) const {
  const auto found = std::ranges::lower_bound(adapters, name, {}, &AdapterRecord::name);
  return found != adapters.end() && found->name == name ? &*found : nullptr;
}

const LocalCableRecord* HostRecord::find_cable(const Place& place) const {
  const AdapterRecord* adapter = find_adapter(place.device);
  const LocalPortRecord* port = adapter != nullptr && place.port ? adapter->find_port(*place.port) : nullptr;
  if (port == nullptr) return nullptr;
  auto found = port->cables.find(place.netdev);
  if (found == port->cables.end()) found = port->cables.find("");
  return found != port->cables.end() ? &found->second : nullptr;
}

bool HostRecord::is_unread(const std::string& name) const {
  return std::ranges::count(hanging, name) + std::ranges::count(late, name) +
             std::ranges::count(late, host::kAllDevices) >
         0;
}

const ActiveSilence* World::silence_of(const Finding& finding) const {
  const auto found =
      std::ranges::find_if(*silences, [&](const ActiveSilence& silence) { return silence.covers(finding, wall_time); });
  return found != silences->end() ? &*found : nullptr;
}

bool World::has_just_forgotten(const Finding& finding) const {
  return std::ranges::any_of(transitions.forgotten, [&](const Transitions::Forgetting& forgetting) {
    return forgetting.places.touches(finding.place) && finding.since <= wall_time - (time - forgetting.until) + 1s;
  });
}

const PhysicalRecord* World::find_physical(const Place& end) const {
  if (!end.is_local()) return find_physical(end.guid);
  const LocalCableRecord* cable = host->find_cable(end);
  // An InfiniBand port may be read with the fabric's registers instead.
  return cable != nullptr && (!cable->physical.modules.empty() || !cable->physical.phy.empty())
             ? &cable->physical
             : find_physical(end.guid);
}

const ModuleRecord* World::find_module(const Place& end) const {
  const PhysicalRecord* record = end.port ? find_physical(end) : nullptr;
  return record != nullptr ? record->find_module(*end.port) : nullptr;
}

Place World::with_neighbor(Place place) const {
  const LocalCableRecord* cable = place.is_local() && place.peer.empty() ? host->find_cable(place) : nullptr;
  if (cable == nullptr || !cable->neighbor) return place;
  place.peer = cable->neighbor->name;
  place.peer_port_label = cable->neighbor->port;
  place.peer_is_switch = true;
  return place;
}

bool World::fabric_is_current() const {
  if (!topology || topology_is_remembered) return false;
  if (local) return has_link(local->state);
  return !discovery.error || std::ranges::any_of(devices, [](const auto& device) {
    return device && device->contact == Contact::answered;
  });
}

bool World::has_no_fabric() const {
  if (!watch.parts.fabric) return true;
  const std::optional<Error>& error = sweep_error ? sweep_error : discovery.error;
  return !topology && !watch.asks_for_fabric && error && error->cause == Error::Cause::unavailable;
}

std::string World::why_no_fabric() const {
  if (!watch.parts.fabric) return "no fabric collector is on";
  const std::optional<Error>& error = sweep_error ? sweep_error : discovery.error;
  return "the fabric cannot be read: " + (error ? error->message : "discovery is still running");
}

Place World::place_at(DeviceIndex device, const Port& port) const {
  const Device& own = topology->devices[device];
  if (port.has_peer()) return place_of(own, port.number, &topology->devices[port.peer], port.peer_port);
  const LostLink* lost = departures->find_link(own.guid, port.number);
  return lost != nullptr ? place_of(own, port.number, &lost->peer, lost->peer_port) : place_of(own, port.number);
}

bool World::asks(const Device& device) const { return !agenda.groups_for(device).empty() && watch.shard.owns(device); }

bool World::follows(const Device& device) const {
  return agenda.groups_for(device).has(Group::base) && watch.shard.owns(device);
}

std::span<const Device> World::fabric_devices() const {
  return topology ? std::span(topology->devices) : std::span<const Device>();
}

std::span<const Member> World::members() const {
  return cluster ? std::span(cluster->members) : std::span<const Member>();
}

bool World::is_overdue(RegisterSet set, const RegisterStatus& status) const {
  const auto& interval = watch.register_sets.interval(set);  // ibswinfo has none.
  return interval && status.outcome == RegisterStatus::Outcome::read &&
         time - status.time > 2 * *interval + watch.window;
}

bool World::reads_registers(RegisterSet set, const Device& device) const {
  const bool by_script = set == RegisterSet::hardware && watch.runs_ibswinfo && device.is_switch();
  return (by_script || watch.register_sets.covers(set, device)) && watch.shard.owns(device) && is_unicast(device.lid);
}

const PhysicalRecord* World::find_physical(Guid guid) const {
  const auto found = physical.find(guid);
  return found != physical.end() ? found->second.get() : nullptr;
}

std::string World::serial_number_at(const Place& place) const {
  for (const ModuleRecord* module : {find_module(place), find_module({place.peer_guid, place.peer_port})}) {
    if (module != nullptr && !module->last_serial_number.empty()) return module->last_serial_number;
  }
  return "";
}

std::string World::describe_down_reason(const Place& place, Time moment) const {
  const AdapterRecord* adapter = place.is_local() ? host->find_adapter(place.device) : nullptr;
  const host::Port* port =
      adapter != nullptr && adapter->device ? find_numbered(adapter->device->ports, place.port.value_or(0)) : nullptr;
  if (const host::Wire* wire = port != nullptr ? port->wire_of(place.is_member ? place.netdev : "") : nullptr)
    return wire->down_reason;
  const std::array ends{place.near_end(), place.far_end()};
  std::string text;
  for (std::size_t end = 0; end < ends.size(); ++end) {
    const PhysicalRecord* record = find_physical(ends[end].guid);
    for (const DownReason& drop : record != nullptr ? std::span(record->down_reasons) : std::span<const DownReason>()) {
      if (drop.port != ends[end].port || drop.time < moment) continue;
      if (text.empty() || drop.blame == DownReason::Blame::local)
        text = drop.describe(ends[end].brief(), ends[1 - end].brief());
    }
  }
  return text;
}

const PortRecord* World::find_port(DeviceIndex device, std::uint8_t number) const {
  return devices[device] ? devices[device]->find_port(number) : nullptr;
}

std::optional<double> World::load_of(DeviceIndex device, const Port& port) const {
  const auto counted = [&](DeviceIndex index, std::uint8_t number) {
    return devices[index] && devices[index]->contact == Contact::answered ? find_port(index, number) : nullptr;
  };
  const PortRecord* own = counted(device, port.number);
  const PortRecord* far = port.has_peer() ? counted(port.peer, port.peer_port) : nullptr;
  // An adapter that is read in the background can have an older figure than its switch, or none yet.
  std::optional<double> bytes = own != nullptr ? own->sent_bytes_per_second() : std::nullopt;
  const bool is_far_newer =
      far != nullptr && (!bytes || (agenda.hcas_are_unexported && !topology->devices[device].is_switch()));
  if (is_far_newer && far->received_bytes_per_second()) bytes = far->received_bytes_per_second();
  return bytes && port.rate.known() ? std::optional(std::min(1.0, *bytes / *port.rate.bytes_per_second()))
                                    : std::nullopt;
}

std::optional<double> World::tick_seconds_of(DeviceIndex device, const Port& port) const {
  if (!port.rate.known()) return std::nullopt;
  return seconds_of_a_tick(topology->devices[device].model, devices[device] ? devices[device]->tick : std::nullopt,
                           port.rate.lanes, *port.rate.bytes_per_second());
}

std::optional<double> World::wait_share_of(DeviceIndex device, const Port& port) const {
  const PortRecord* record = find_port(device, port.number);
  const auto ticks = record != nullptr ? record->wait_ticks_per_second() : std::nullopt;
  const auto seconds = ticks ? tick_seconds_of(device, port) : std::nullopt;
  return seconds ? std::optional(std::min(*ticks * *seconds, 1.0)) : std::nullopt;
}

PortState World::state_of(DeviceIndex device, const Port& port) const {
  const PortRecord* record = find_port(device, port.number);
  const bool is_newer = record != nullptr && record->state != PortState::unknown &&
                        record->state_at > topology->seen_at(device, port.number);
  return is_newer ? record->state : port.state;
}

bool World::is_down(const Edge& edge) const {
  return state_of(edge.near.index, *edge.near.port) == PortState::down ||
         state_of(edge.far.index, *edge.far.port) == PortState::down;
}

bool World::is_down(DeviceIndex device, const Port& port) const {
  const Port* far = port.has_peer() ? topology->devices[port.peer].find_port(port.peer_port) : nullptr;
  return state_of(device, port) == PortState::down || (far != nullptr && state_of(port.peer, *far) == PortState::down);
}

Parts World::not_read_since(Time moment) const {
  Parts stale{.agenda = {.hcas_are_unexported = agenda.hcas_are_unexported}};
  for_each_reading(*this, [&](Part part, std::optional<Time> read_at) {
    if (read_at && *read_at >= moment) return;
    (part == Part::host ? stale.host : stale.fabric) = true;
    if (part == Part::fabric) stale.agenda = watch.parts.agenda;
    if (part == Part::switches) stale.agenda.switches = agenda.switches;
    if (part == Part::hcas) stale.agenda.hcas = agenda.hcas;
    if (part == Part::managers) stale.agenda.subnet_managers = true;
  });
  return stale;
}

std::optional<Time> World::oldest_reading() const {
  std::optional<Time> oldest;
  for_each_reading(*this, [&](Part /*part*/, std::optional<Time> read_at) {
    if (read_at && (!oldest || *read_at < *oldest)) oldest = read_at;
  });
  return oldest;
}

}  // namespace ibx::state
