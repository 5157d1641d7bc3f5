#include "infiniband_exporter/model/reading.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "infiniband_exporter/base/numbered.h"
#include "infiniband_exporter/base/text.h"

namespace ibx {

GroupSet SweepAgenda::groups_for(const Identity& device) const {
  if (device.is_switch()) return switches;
  return hcas_are_unexported && device.is_built_in ? GroupSet() : hcas;
}

bool SweepAgenda::covers(const SweepAgenda& other) const {
  return switches.covers(other.switches) && hcas.covers(other.hcas) && (subnet_managers || !other.subnet_managers);
}

SweepAgenda SweepAgenda::fitted_to(const Topology& topology) const {
  SweepAgenda agenda = *this;
  if (switches.has(Group::base) && std::ranges::none_of(topology.devices, &Device::is_switch))
    agenda.hcas.add(Group::base);
  return agenda;
}

Result<Shard> Shard::parse(std::string_view text) {
  constexpr std::uint64_t kMostShards = 4096;
  const auto parts = split(text, '/');
  const std::uint64_t number = parse_decimal(parts.front()).value_or(0);
  const std::uint64_t count = parse_decimal(parts.back()).value_or(0);
  if (parts.size() != 2 || number < 1 || number > count || count > kMostShards) {
    return fail("\"{}\" is not K/N with 1 <= K <= N <= {}", text, kMostShards);
  }
  return Shard{static_cast<unsigned>(number), static_cast<unsigned>(count)};
}

bool Shard::owns(Guid guid) const {
  if (count == 1) return true;
  // SplitMix64's finalizer: vendors hand out GUIDs in strides, which a plain remainder would bunch up.
  guid = (guid ^ guid >> 30U) * 0xbf58476d1ce4e5b9U;
  guid = (guid ^ guid >> 27U) * 0x94d049bb133111ebU;
  return (guid ^ guid >> 31U) % count == number - 1;
}

void PortReading::merge_narrow(const PortReading& narrow) {
  for (CounterSet rest = narrow.present & present & kDoubleCounted; rest != 0; rest &= rest - 1) {
    const auto id = static_cast<CounterId>(std::countr_zero(rest));
    if (narrow.values[id] > values[id]) set(id, narrow.values[id], (narrow.saturated & bit(id)) != 0);
  }
}

const PortReading* DeviceReading::find_port(std::uint8_t number) const { return find_numbered(ports, number); }

PortReading* DeviceReading::find_port(std::uint8_t number) {
  return const_cast<PortReading*>(std::as_const(*this).find_port(number));
}

std::string_view to_string(SmState state) {
  constexpr std::array<std::string_view, 4> kNames{"inactive", "discovering", "standby", "master"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::vector<Guid> SubnetManagers::masters() const {
  std::vector<Guid> guids;
  for (const SubnetManager& manager : found) {
    if (manager.state == SmState::master) guids.push_back(manager.guid);
  }
  return guids;
}

bool FabricReading::wants(const Device& device) const {
  return shard.owns(device) && is_unicast(device.lid) && !agenda.groups_for(device).empty();
}

bool FabricReading::topology_is_current() const {
  if (!topology) return false;
  if (local) return has_link(local->state);
  return is_up() || !discovery.error;
}

bool FabricReading::is_up() const {
  if (!topology) return false;
  if (std::ranges::any_of(devices, [](const auto& device) { return device && device->contact == Contact::answered; })) {
    return true;
  }
  const bool wanted_any = std::ranges::any_of(topology->devices, [&](const Device& device) { return wants(device); });
  return !wanted_any && !error && (local ? local->state == PortState::active : !discovery.error);
}

std::string FabricReading::describe_failed_devices() const {
  constexpr std::size_t kMostNamed = 5;
  std::vector<std::string> named;
  std::size_t count = 0;
  std::string failure;
  for (DeviceIndex index = 0; index < devices.size(); ++index) {
    const auto& result = devices[index];
    if (!result || (result->contact == Contact::answered && !result->status(Group::base).error)) continue;
    if (failure.empty()) failure = result->failure;
    if (++count > kMostNamed) continue;
    const Device& device = topology->devices[index];
    const char* cause = result->contact == Contact::silent ? "does not answer" : "was not read";
    if (result->contact == Contact::answered) cause = "gave an error";
    if (result->contact == Contact::wrong_device) cause = "seems to have lost its LID";
    named.push_back(fmt::format("{} ({}) {}", device.name, format_guid(device.guid), cause));
  }
  if (count == 0) return "";
  return fmt::format("{}{} in all: {}", failure.empty() ? "" : failure + "; ", count, join(named, ", "));
}

PortState FabricReading::state_of(DeviceIndex device, const Port& port) const {
  const PortReading* reading = find_port(device, port.number);
  return reading != nullptr ? reading->state.value_or(port.state) : port.state;
}

const PortReading* FabricReading::find_port(DeviceIndex device, std::uint8_t number) const {
  return devices[device] ? devices[device]->find_port(number) : nullptr;
}

}  // namespace ibx
