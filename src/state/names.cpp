#include "infiniband_exporter/state/names.h"

#include <unistd.h>

#include "infiniband_exporter/state/links.h"

namespace ibx::state {

std::string own_host_name() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return host.data();
}

formats::KnownDevice local_adapter(const std::string& adapter, Guid guid) {
  return {.identity = {.guid = guid, .name = fmt::format("{} {}", own_host_name(), adapter)}, .adapter = adapter};
}

std::vector<formats::KnownDevice> known_devices(const World& world) {
  std::vector<formats::KnownDevice> known = formats::known_devices(world.topology.get(), *world.departures);
  for (formats::KnownDevice& device : known) {
    const PhysicalRecord* record = world.find_physical(device.identity.guid);
    if (record == nullptr) continue;
    device.aliases.reserve(record->modules.size() + 1);
    if (!record->serial_number.empty()) device.aliases.emplace_back(record->serial_number, std::nullopt);
    for (const ModuleRecord& module : record->modules) {
      if (!module.last_serial_number.empty()) device.aliases.emplace_back(module.last_serial_number, module.number);
    }
  }
  for (const Identity& absent : world.plan_match ? std::span(world.plan_match->absent) : std::span<const Identity>())
    known.push_back({absent});
  if (world.cluster) std::ranges::move(world.cluster->known_devices(), std::back_inserter(known));
  for (const Link& cable : own_cables(world)) {
    const Place place = cable.place();
    formats::KnownDevice device = local_adapter(place.device, 0);
    if (const ModuleRecord* module = cable.near().module())
      device.aliases.emplace_back(module->last_serial_number, place.port);
    if (!place.peer.empty()) {
      device.aliases.emplace_back(place.peer, place.port);
      device.aliases.emplace_back(place.far_end().brief(), place.port);
    }
    if (!device.aliases.empty()) known.push_back(std::move(device));
  }
  for (const AdapterRecord& adapter : world.host->adapters) {
    known.push_back(local_adapter(adapter.name, 0));
    if (!adapter.device) continue;
    for (const host::Port& port : adapter.device->ports) {
      known.push_back(local_adapter(adapter.name, port.guid.value_or(0)));
      known.back().guid_may_repeat = port.is_ethernet();
      for (const host::Gid& gid : port.gids) known.back().aliases.emplace_back(gid.address, port.number);
    }
  }
  return known;
}

}  // namespace ibx::state
