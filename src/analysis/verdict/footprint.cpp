#include "infiniband_exporter/analysis/verdict/footprint.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::analysis {
namespace {

const Identity* identity_of(const state::World& world, Guid guid) {
  if (const auto index = world.topology ? world.topology->find(guid) : std::nullopt)
    return &world.topology->devices[*index];
  const VanishedDevice* vanished = world.departures->find_device(guid);
  return vanished != nullptr ? &vanished->identity : nullptr;
}

bool has_link_up(const state::World& world, Guid guid) {
  const auto index = world.topology ? world.topology->find(guid) : std::nullopt;
  return index && std::ranges::any_of(world.topology->devices[*index].ports, [&](const Port& port) {
           return port.has_peer() && !world.is_down(*index, port);
         });
}

}  // namespace

Footprint::Footprint(const state::World& world, Reach& reach, const Scope& scope)
    : world_(world), reach_(reach), places_(scope.places ? &*scope.places : nullptr) {
  std::set<Guid> devices;
  if (places_ != nullptr) {
    for (const auto& [guid, number] : places_->entries()) {
      const Identity* device = identity_of(world, guid);
      const Port* port = number && world.topology ? world.topology->find_port(guid, *number) : nullptr;
      // The port of a switch stands for its cable. An adapter is one port anyway.
      if (port == nullptr || !device->is_switch()) {
        devices.insert(guid);
        continue;
      }
      const DeviceIndex index = *world.topology->find(guid);
      add_cable(index, *port, Exposure::direct);
      if (!port->has_peer() || world.is_down(index, *port)) dark_ports_.push_back(world.place_at(index, *port));
    }
  }
  if (scope.paths != nullptr) {
    const std::vector<Device>& all = world.topology->devices;
    for (const Trace& trace : scope.paths->traces) {
      for (const auto& [index, number] : trace.hops) add_cable(index, *all[index].find_port(number), Exposure::path);
    }
    devices.insert(scope.paths->ends.begin(), scope.paths->ends.end());
  }
  hosts_ = reach.prepare({devices.begin(), devices.end()});
  hosts_.are_several |= scope.paths != nullptr;
  for (const Guid guid : devices) {
    if (const Identity* device = identity_of(world, guid)) host_names_.insert(device->host_name());
  }
}

void Footprint::add_cable(DeviceIndex index, const Port& port, Exposure exposure) {
  const Place cable = world_.place_at(index, port);
  for (const Place::Key& key : {cable.key(), Place::Key{cable.guid}, Place::Key{cable.peer_guid, cable.peer_port},
                                Place::Key{cable.peer_guid}}) {
    if (key.guid != 0) cables_.try_emplace(key, exposure);
  }
}

std::optional<Exposure> Footprint::exposure_of(const Place& place) const {
  if (places_ != nullptr && (places_->touches(place) || (place.is_local() && includes_this_host())))
    return Exposure::direct;
  if (const auto exposure = reach_.exposure_of(hosts_, place)) return exposure;
  const auto cable = cables_.find({place.guid, place.port});
  return cable != cables_.end() ? std::optional(cable->second) : std::nullopt;
}

std::optional<Exposure> Footprint::exposure_of(const Finding& finding) const {
  if (check_of(finding).harm == Harm::subnet) return Exposure::subnet;
  if (!finding.lost_host.empty() && host_names_.contains(finding.lost_host)) return Exposure::direct;
  const auto is_ours = [&](Guid guid) {
    return std::ranges::binary_search(hosts_.adapters, guid) || cables_.contains({guid});
  };
  return std::ranges::any_of(finding.also_at, is_ours) ? Exposure::direct : exposure_of(finding.place);
}

bool Footprint::includes(const Device& device) const {
  if (cables_.contains({device.guid}) || std::ranges::binary_search(hosts_.adapters, device.guid)) return true;
  return device.is_switch() && exposure_of(Place{.guid = device.guid});
}

std::set<const state::Member*> Footprint::members() const {
  std::set<const state::Member*> members;
  if (!world_.cluster) return members;
  for (const Guid guid : hosts_.adapters) members.insert(world_.cluster->member_at(guid));
  for (const auto& [end, exposure] : cables_) members.insert(world_.cluster->member_at(end.guid));
  members.erase(nullptr);
  return members;
}

void Footprint::add_doubts(std::vector<Doubt>& doubts) const {
  add_doubt_about_hosts(doubts);
  for (const Place& port : dark_ports_) doubts.push_back({DoubtCode::no_link, port, port.describe() + " has no link"});
}

// Hosts of which every link is gone, or is only in the cabling plan. A silence does not make them fit for work.
void Footprint::add_doubt_about_hosts(std::vector<Doubt>& doubts) const {
  std::map<std::string, std::pair<Place, bool>> is_linked;
  const auto add = [&](const Identity& device, bool has_link) {
    const std::string name(device.host_name().empty() ? device.name : device.host_name());
    is_linked.try_emplace(name, place_of(device), false).first->second.second |= has_link;
  };
  for (const Identity& planned :
       world_.plan_match&& places_ != nullptr ? std::span(world_.plan_match->absent) : std::span<const Identity>()) {
    if (places_->touches(place_of(planned))) add(planned, false);
  }
  for (const Guid guid : hosts_.adapters) {
    if (const Identity* device = identity_of(world_, guid)) add(*device, has_link_up(world_, guid));
  }
  std::erase_if(is_linked, [](const auto& entry) { return entry.second.second; });
  if (is_linked.empty()) return;
  std::vector<std::string> names;
  names.reserve(is_linked.size());
  for (const auto& [name, state] : is_linked) names.push_back(name);
  doubts.push_back({DoubtCode::no_link, is_linked.begin()->second.first,
                    "no longer on the fabric: " + formats::fold_hostlist(names)});
}

}  // namespace ibx::analysis
