#include "infiniband_exporter/state/cluster.h"

#include <fmt/format.h>

#include <set>

namespace ibx::state {

std::string MemberPort::rail() const {
  return (place.is_member || place.port != 1) && !place.netdev.empty() ? place.netdev : place.device;
}

void Cluster::index() {
  by_guid.clear();
  shards.clear();
  fingerprint = 0;
  const auto add = [&](const auto& value) {
    fingerprint = fingerprint * 31 + std::hash<std::decay_t<decltype(value)>>()(value);
  };
  for (std::uint32_t position = 0; position < members.size(); ++position) {
    const Member& member = members[position];
    by_guid.emplace(member.guid(), position);
    if (member.report->shard) shards.push_back(position);
    add(member.url);
    add(member.name);
    for (const MemberPort& port : member.report->ports) {
      by_guid.emplace(port.place.guid, position);
      add(port.place.guid + port.place.peer_guid + port.gids.size());
      add(port.place.peer_port_label + port.serial_number);
    }
    for (const Finding& finding : member.report->findings) {
      add(finding.check);
      add(finding.place.guid + finding.place.port.value_or(0) + (static_cast<unsigned>(finding.severity) << 8U));
    }
  }
}

const Member* Cluster::member_at(Guid guid) const {
  const auto found = by_guid.find(guid);
  return found != by_guid.end() ? &members[found->second] : nullptr;
}

const Member* Cluster::shard_of(Guid guid) const {
  for (const std::uint32_t position : shards) {
    const Member& member = members[position];
    if (member.is_answering() && member.report->shard.value_or(Shard()).owns(guid)) return &member;
  }
  return nullptr;
}

std::vector<formats::KnownDevice> Cluster::known_devices() const {
  std::vector<formats::KnownDevice> known;
  std::set<Guid> switches;
  for (const Member& member : members) {
    known.push_back({{.guid = member.guid(), .name = member.name}});
    for (const MemberPort& port : member.report->ports) {
      if (port.is_on_fabric()) continue;
      const Place& place = port.place;
      formats::KnownDevice device{
          {.guid = place.guid,
           .name = fmt::format("{} {}", member.name, place.is_member ? place.netdev : place.device)}};
      for (const std::string& gid : port.gids) device.aliases.emplace_back(gid, place.port);
      if (!port.serial_number.empty()) device.aliases.emplace_back(port.serial_number, place.port);
      if (place.peer_guid != 0) device.aliases.emplace_back(place.far_end().brief(), place.port);
      known.push_back(std::move(device));
      if (place.peer_guid != 0 && switches.insert(place.peer_guid).second)
        known.push_back({{.type = NodeType::sw, .guid = place.peer_guid, .name = place.peer}});
    }
  }
  return known;
}

Cluster with_remembered(Cluster cluster, const Cluster& remembered) {
  std::map<std::string_view, const Member*> by_url;
  for (const Member& member : remembered.members) by_url.emplace(member.url, &member);
  for (Member& member : cluster.members) {
    const auto found = by_url.find(member.url);
    if (!member.answered_at && found != by_url.end()) {
      member.name = found->second->name;
      member.report = found->second->report;
    }
  }
  cluster.index();
  return cluster;
}

}  // namespace ibx::state
