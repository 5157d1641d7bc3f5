#include "infiniband_exporter/analysis/timeline/device_events.h"

#include <algorithm>

#include "infiniband_exporter/analysis/timeline/link_downs.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {

Event make_event(const state::World& world, std::string_view type, Place place, const std::string& what) {
  place = world.with_neighbor(std::move(place));
  std::string summary = fmt::format("{} {}", place.brief(), what);
  return {world.wall_time, std::string(type), "", std::move(place), std::move(summary)};
}

void DeviceEvents::add_device_events() {
  if (after_.departures == before_.departures) return;
  for (const bool switches : {true, false}) {
    const auto is_reported = [&](const Identity& device) {
      return device.is_switch() == switches && after_.watch.shard.owns(device.guid);
    };
    for (const auto& [device, since] : after_.departures->devices) {
      if (is_reported(device) && before_.departures->find_device(device.guid) == nullptr)
        add(event_type::kDeviceVanished, place_of(device), "vanished from the fabric");
    }
    for (const auto& [device, since] : before_.departures->devices) {
      if (is_reported(device) && after_.topology->find(device.guid))
        add(event_type::kDeviceReturned, place_of(device), "is back after " + spell_duration(after_.time - since));
    }
  }
}

// The event is at the new device, and has the old one as its peer, so that either finds it.
void DeviceEvents::add_replacement_events() {
  for (const auto& [old_device, new_device] : after_.transitions.replacements) {
    if (!after_.watch.shard.owns(new_device.guid)) continue;
    add(event_type::kDeviceReplaced,
        {.guid = new_device.guid, .name = new_device.name, .peer_guid = old_device.guid, .peer = old_device.name},
        fmt::format("({}) has replaced {} ({}) on the same cables", format_guid(new_device.guid),
                    place_of(old_device).brief(), format_guid(old_device.guid)));
  }
}

void DeviceEvents::add_cable_events() {
  for (const auto& [guid, record] : after_.physical) {
    const state::PhysicalRecord* earlier = before_.find_physical(guid);
    if (earlier == nullptr || earlier == record.get() || earlier->revision == record->revision) continue;
    const auto index = after_.topology->find(guid);
    if (!index) continue;
    for (const state::ModuleRecord& module : record->modules) {
      const std::string was = before_.serial_number_at({guid, module.number});
      if (!was.empty() && was != module.last_serial_number) add_cable_event(*index, module, was);
    }
  }
}

// Both ends of a cable report its number, and the first to do so makes the event.
void DeviceEvents::add_cable_event(DeviceIndex index, const state::ModuleRecord& module, const std::string& was) {
  const Device& device = after_.topology->devices[index];
  const Port* port = device.find_port(module.number);
  const Place place = port != nullptr ? after_.place_at(index, *port) : place_of(device, module.number);
  const auto far_index = after_.topology->find(place.peer_guid);
  const LostLink* lost = after_.departures->find_link(device.guid, module.number);  // It may not be up yet.
  const Identity* peer = lost != nullptr ? &lost->peer : nullptr;
  if (far_index) peer = &after_.topology->devices[*far_index];
  const Place cable =
      peer != nullptr ? place_of_cable(device, module.number, *peer, place.peer_port.value_or(0)) : place;
  const bool is_filed_at_peer = cable.key() != place.key();
  if ((is_filed_at_peer ? after_ : before_).serial_number_at(place.far_end()) == module.last_serial_number) return;
  if (const auto link = history_.links.find(cable.key()); link != history_.links.end())
    discount_link_downs(link->second);
  add(event_type::kCableChanged, cable,
      fmt::format("has the cable {} at {}, and had {}", module.last_serial_number,
                  place_of(device, module.number).brief(), was));
}

void DeviceEvents::add_master_event() {
  if (!after_.managers.complete) return;
  std::vector<Identity> masters;
  for (const Guid guid : after_.managers.masters()) {
    const auto index = after_.topology->find(guid);
    masters.push_back(index ? Identity(after_.topology->devices[*index]) : Identity{.guid = guid});
  }
  const auto earlier = std::exchange(history_.masters, masters);
  if (!earlier || std::ranges::equal(*earlier, masters, {}, &Identity::guid, &Identity::guid)) return;
  const auto names_of = [](const std::vector<Identity>& list) {
    std::vector<std::string> names;
    names.reserve(list.size());
    for (const Identity& master : list) names.push_back(place_of(master).describe());
    return names.empty() ? "none" : join(names, " and ");
  };
  events_.push_back(
      {after_.wall_time, std::string(event_type::kSmChanged), "",
       place_of(masters.empty() ? earlier->front() : masters.front()),
       fmt::format("the master subnet manager is now {}, and was {}", names_of(masters), names_of(*earlier))});
}

void DeviceEvents::add_own_cable_event(const state::OwnPort& own) {
  const Place place = own.place();
  const state::LocalCableRecord* earlier = before_.host->find_cable(place);
  const state::ModuleRecord* was = earlier != nullptr ? earlier->physical.find_module(own.record->number) : nullptr;
  const state::ModuleRecord* now = own.cable->physical.find_module(own.record->number);
  if (was == nullptr || now == nullptr || was->last_serial_number.empty() ||
      was->last_serial_number == now->last_serial_number)
    return;
  if (const auto link = history_.links.find(place.key()); link != history_.links.end())
    discount_link_downs(link->second);
  add(event_type::kCableChanged, place,
      fmt::format("has the cable {}, and had {}", now->last_serial_number, was->last_serial_number));
}

void DeviceEvents::add_adapter_events() {
  for (const std::string& name : after_.transitions.replaced_adapters)
    add(event_type::kDeviceReplaced, {.device = name},
        "is another card, with the GUID " + after_.host->find_adapter(name)->node_guid);
  for (const state::AdapterRecord& adapter : after_.host->adapters) {
    const state::AdapterRecord* earlier = before_.host->find_adapter(adapter.name);
    if (earlier == nullptr) continue;
    if (adapter.is_missing && earlier->device)
      add(event_type::kDeviceVanished, {.device = adapter.name}, "vanished from this host");
    if (adapter.device && earlier->is_missing)
      add(event_type::kDeviceReturned, {.device = adapter.name},
          "is back after " + spell_duration(adapter.seen_at - earlier->seen_at));
  }
}

}  // namespace ibx::analysis
