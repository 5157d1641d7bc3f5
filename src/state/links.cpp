#include "infiniband_exporter/state/links.h"

namespace ibx::state {
namespace {

const PortRecord* if_counted(const PortRecord* record) {
  return record != nullptr && record->has_counters() ? record : nullptr;
}

// A bond's members count at their interfaces, and the bond at its RDMA port. Any other port counts at both.
std::array<const PortRecord*, 2> counters_at(const OwnPort& own) {
  const std::map<std::string, PortRecord>& wires = own.record->wires;
  if (own.member != nullptr) {
    const auto wire = wires.find(*own.member);
    return {nullptr, wire != wires.end() ? if_counted(&wire->second) : nullptr};
  }
  const bool has_own_wire = !wires.empty() && own.port != nullptr && !own.port->bond;
  return {if_counted(&own.record->link), has_own_wire ? if_counted(&wires.begin()->second) : nullptr};
}

Link row_off_fabric(const OwnPort& own) {
  Link link;
  link.ends[0] = {.number = own.record->number,
                  .own = own,
                  .counters = counters_at(own),
                  .registers = own.cable != nullptr ? &own.cable->physical : nullptr};
  if (own.port == nullptr || !own.port->state) return link;
  link.presence = own.has_link() ? Link::Presence::up : Link::Presence::down;
  if (own.has_link() && !own.is_ethernet()) link.rate = own.port->infiniband_rate();
  return link;
}

}  // namespace

Place OwnPort::place() const {
  Place place = port != nullptr ? place_of(*adapter->device, *port, member_name())
                                : Place{.port = record->number,
                                        .device = adapter->name,
                                        .netdev = member_name(),
                                        .is_member = member != nullptr};
  if (cable != nullptr && cable->neighbor) {
    place.peer = cable->neighbor->name;
    place.peer_port_label = cable->neighbor->port;
    place.peer_is_switch = true;
  }
  return place;
}

CounterSet LinkEnd::stuck_counters() const {
  CounterSet stuck = 0;
  for (const PortRecord* record : counters) {
    if (record != nullptr) stuck |= record->saturated;
  }
  return stuck;
}

std::uint64_t LinkEnd::errors() const {
  std::uint64_t most = 0;
  for (const PortRecord* record : counters) {
    if (record != nullptr) most = std::max(most, record->errors());
  }
  return most;
}

std::optional<std::uint64_t> Link::errors_if_stuck() const {
  if (((near().stuck_counters() | far().stuck_counters()) & kCableFaultCounters) == 0) return std::nullopt;
  return near().errors() + far().errors();
}

Place Link::place() const {
  return is_on_fabric() ? place_of(*near().device, near().number, far().device, far().number) : near().own.place();
}

Place::Key Link::key() const {
  if (is_on_fabric()) return {near().guid(), near().number};
  return {0, near().number, near().own.adapter->name, near().own.member_name()};
}

Place Link::place_of_end(std::size_t side) const {
  if (is_on_fabric()) return place_of(*ends.at(side).device, ends.at(side).number);
  return side == 0 ? place().near_end() : place().far_end();
}

LinkTable World::links() const { return {*this, /*with_fabric=*/true}; }

LinkTable::LinkTable(const World& world, bool with_fabric)
    : world_(world), topology_(with_fabric ? world.topology.get() : nullptr) {
  for (const AdapterRecord& adapter : world.host->adapters) {
    for (const LocalPortRecord& record : adapter.ports) add_own_ports(adapter, record);
  }
}

void LinkTable::add_own_ports(const AdapterRecord& adapter, const LocalPortRecord& record) {
  const host::Port* port = adapter.device ? find_numbered(adapter.device->ports, record.number) : nullptr;
  const auto whole = record.cables.find("");
  own_ports_.push_back({&adapter, &record, port, whole != record.cables.end() ? &whole->second : nullptr});
  for (const auto& [name, cable] : record.cables) {
    if (!name.empty()) own_ports_.push_back({&adapter, &record, port, &cable, &name});
  }
  if (port == nullptr || !port->bond) return;
  for (const auto& [name, wire] : record.wires) {
    if (!record.cables.contains(name)) own_ports_.push_back({&adapter, &record, port, nullptr, &name});
  }
}

void LinkTable::join_own_port(LinkEnd& end) const {
  if (end.is_switch() || end.guid() == 0) return;
  for (const OwnPort& own : own_ports_) {
    if (own.record->guid != end.guid()) continue;
    end.own = own;
    if (own.port != nullptr && own.record->is_needed) end.counters[1] = if_counted(&own.record->link);
    if (end.registers == nullptr && own.cable != nullptr) end.registers = &own.cable->physical;
    return;
  }
}

LinkEnd LinkTable::end_at(const Edge::End& at) const {
  const DeviceRecord* device = world_.devices[at.index].get();
  const bool is_followed = world_.follows(*at.device);
  const PortRecord* record = device != nullptr ? if_counted(device->find_port(at.port->number)) : nullptr;
  // What a process with other flags has counted holds for its window.
  if (record != nullptr && !is_followed && world_.time - record->trend.read_at > world_.watch.window &&
      !world_.topology_is_remembered)
    record = nullptr;
  LinkEnd end{.device = at.device,
              .number = at.port->number,
              .index = at.index,
              .port = at.port,
              .counters = {record},
              .registers = world_.find_physical(at.device->guid),
              .lacks_counters = is_followed && record == nullptr,
              .is_silent = device != nullptr && device->is_silent()};
  join_own_port(end);
  return end;
}

Link LinkTable::row_of(const Edge& edge) const {
  return {{end_at(edge.near), end_at(edge.far)},
          world_.is_down(edge) ? Link::Presence::down : Link::Presence::up,
          edge.near.port->rate};
}

std::optional<Link> LinkTable::find(Guid guid, unsigned port) const {
  const Port* found = topology_ != nullptr ? topology_->find_port(guid, port) : nullptr;
  const auto edge = found != nullptr ? edge_at(*topology_, *topology_->find(guid), *found) : std::nullopt;
  return edge ? std::optional(row_of(*edge)) : std::nullopt;
}

// The memory has a lost link under each end that is still there. Only one of those makes the row.
std::optional<Link> LinkTable::row_of(const LostLink& lost) const {
  const Port* port = topology_->find_port(lost.guid, lost.port);
  if (port == nullptr || world_.departures->is_filed_at_peer(lost, *topology_)) return std::nullopt;
  const DeviceIndex index = *topology_->find(lost.guid);
  const Device& device = topology_->devices[index];
  LinkEnd gone{.device = &lost.peer, .number = lost.peer_port, .registers = world_.find_physical(lost.peer.guid)};
  join_own_port(gone);
  // A port of this host that has a link again has it on another row.
  if (gone.own && (gone.own.has_link() || topology_->find(lost.peer.guid))) {
    gone.own = {};
    gone.counters = {};
  }
  Link link{{end_at({index, &device, port}), gone}, Link::Presence::lost, lost.rate};
  if (!is_filed_at(device, lost.port, lost.peer, lost.peer_port)) std::swap(link.ends[0], link.ends[1]);
  return link;
}

std::optional<Link> LinkTable::fabric_row_of(const OwnPort& own) const {
  const Guid guid = own.record->guid;
  if (topology_ == nullptr || guid == 0) return std::nullopt;
  const auto is_its_row = [&](const std::optional<Link>& link) {
    return link && (link->near().own.record == own.record || link->far().own.record == own.record);
  };
  if (const auto index = topology_->find(guid)) {
    for (const Port& port : topology_->devices[*index].ports) {
      if (auto link = find(guid, port.number); is_its_row(link)) return link;
    }
  }
  for (const LostLink& lost : world_.departures->links) {
    if (lost.guid != guid && lost.peer.guid != guid) continue;
    if (auto link = row_of(lost); is_its_row(link)) return link;
  }
  return std::nullopt;
}

void LinkTable::for_each_in_topology(const Visit& visit) const {
  if (topology_ == nullptr) return;
  for (const Edge& edge : edges_of(*topology_)) visit(row_of(edge));
}

std::vector<Link> LinkTable::lost() const {
  std::vector<Link> links;
  if (topology_ == nullptr) return links;
  for (const LostLink& lost : world_.departures->links) {
    if (const auto link = row_of(lost)) links.push_back(*link);
  }
  return links;
}

std::vector<Link> LinkTable::off_fabric() const {
  std::vector<Link> links = own();
  std::erase_if(links, std::mem_fn(&Link::is_on_fabric));
  return links;
}

void LinkTable::for_each(const Visit& visit) const {
  for_each_in_topology(visit);
  std::ranges::for_each(lost(), visit);
  std::ranges::for_each(off_fabric(), visit);
}

std::vector<Link> LinkTable::own() const {
  std::vector<Link> links;
  links.reserve(own_ports_.size());
  for (const OwnPort& own : own_ports_) links.push_back(fabric_row_of(own).value_or(row_off_fabric(own)));
  return links;
}

bool LinkTable::reads_registers(const LinkEnd& end, RegisterSet set) const {
  if (end.is_in_topology()) return world_.reads_registers(set, topology_->devices[end.index]);
  // Off the fabric it takes the flag: reading a module holds a lock that all of the kernel's networking needs.
  const OwnPort& own = end.own;
  const bool is_asked = set != RegisterSet::hardware && world_.watch.interests[subject_of(set)] == Interest::asked;
  if (!is_asked || own.cable == nullptr || own.port == nullptr) return false;
  if (own.is_ethernet()) return own.port->wire_of(own.member_name()) != nullptr;
  return !world_.watch.parts.fabric && own.port->link_layer == "InfiniBand";
}

std::vector<Link> own_cables(const World& world) {
  std::vector<Link> links = LinkTable(world, /*with_fabric=*/false).own();
  std::erase_if(links, [](const Link& link) { return link.own().cable == nullptr; });
  return links;
}

}  // namespace ibx::state
