#include <algorithm>

#include "infiniband_exporter/diagnosis/checks.h"

// What does not answer, and which links are down. A dead switch is one finding: nothing is said of its links, nor
// of what can only be reached through it.
namespace ibx::diagnosis {
namespace {

using enum Check;
using fabric::Device;
using fabric::DeviceIndex;
using fabric::LostLink;
using fabric::PortState;

class Presence {
 public:
  Presence(const FabricCase& fabric, Report& report)
      : fabric_(fabric), reading_(fabric.reading), topology_(fabric.topology), report_(report) {}

  void check() {
    if (!reading_.plan.switches.empty() || !reading_.plan.hcas.empty()) report_.ran.insert(device_unresponsive);
    report_.skip({device_unresponsive}, "no device was asked");
    if (fabric_.history != nullptr) report_.ran.insert(link_down);
    report_.skip({link_down}, kNeedsTwoReadings);
    find_reachable();
    for (DeviceIndex index = 0; index < topology_.devices.size(); ++index) {
      check_silent_switch(index);
      for (const fabric::Port& port : topology_.devices[index].ports) {
        if (!port.has_peer()) check_port_without_peer(index, port);
      }
    }
    for (const Link& link : fabric_.links) check_link(link);
    for (const auto& [guid, links] : lost_switches_) {
      const LostLink& first = *links.front();
      if (!reading_.shard.owns(guid)) continue;
      report_.add(
          device_unresponsive, place_of(first.peer),
          fmt::format("the switch has stopped answering discovery, over all {} of its known links", links.size()));
    }
  }

 private:
  // Without a master nothing routes around a broken cable, so silence at a LID says little about the device.
  bool is_dead(DeviceIndex index) const {
    const fabric::SubnetManagers& managers = reading_.subnet_managers;
    const auto masters = std::ranges::count(managers.found, fabric::SmState::master, &fabric::SubnetManager::state);
    return (!managers.complete || masters > 0) && fabric_.is_silent(index);
  }

  bool is_dead_switch(const End& end) const { return end.device->is_switch() && is_dead(end.index); }

  void find_reachable() {
    reachable_.assign(topology_.devices.size(), !topology_.local_device);
    if (!topology_.local_device) return;
    std::vector<DeviceIndex> queue{*topology_.local_device};
    // A switch that ignores us may still forward, so whatever has answered is a starting point too.
    for (DeviceIndex index = 0; index < topology_.devices.size(); ++index) {
      if (reading_.contact_with(index) == fabric::Contact::answered) queue.push_back(index);
    }
    for (const DeviceIndex index : queue) reachable_[index] = true;
    for (std::size_t next = 0; next < queue.size(); ++next) {
      if (next > 0 && fabric_.is_silent(queue[next])) continue;
      for (const fabric::Port& port : topology_.devices[queue[next]].ports) {
        if (!port.has_peer() || reachable_[port.peer]) continue;
        reachable_[port.peer] = true;
        queue.push_back(port.peer);
      }
    }
  }

  void check_silent_switch(DeviceIndex index) {
    const Device& device = topology_.devices[index];
    if (device.is_switch() && is_dead(index) && reachable_[index] && reading_.owns(device)) {
      report_.add(device_unresponsive, place_of(device),
                  fmt::format("the switch does not answer for its counters at LID {}", device.lid));
    }
  }

  void check_link(const Link& link) {
    if (is_dead_switch(link.near) || is_dead_switch(link.far)) return;
    if (fabric_.is_down(link)) {
      if (reading_.owns(*link.near.device)) add_link_down(link.place(), *link.far.device);
    } else if (is_dead(link.far.index) && reachable_[link.far.index]) {
      report_.add(device_unresponsive, Severity::warning, link.place(),
                  fmt::format("the link is up, but the adapter does not answer at LID {}", link.far.device->lid));
    }
  }

  void check_port_without_peer(DeviceIndex index, const fabric::Port& port) {
    const Device& device = topology_.devices[index];
    const LostLink* lost = topology_.find_lost_link(device.guid, port.number);
    if (lost != nullptr && lost->forget_at <= reading_.time) lost = nullptr;
    if (lost != nullptr && lost->peer.is_switch() && !topology_.find(lost->peer.guid)) {
      lost_switches_[lost->peer.guid].push_back(lost);
      return;
    }
    if (!reading_.owns(device) || is_dead(index) || (lost != nullptr && topology_.is_filed_at_peer(*lost))) return;
    const PortState state = reading_.state_of(index, port);
    const auto place = [&] { return place_of(device, port.number, lost != nullptr ? lost->peer.name : ""); };
    if (state == PortState::down && lost != nullptr) {
      add_link_down(place(), lost->peer);
    } else if (port.peer_is_silent && has_link(state)) {
      report_.add(device_unresponsive, Severity::warning, place(), "the link is up, but the far end ignores discovery");
    }
  }

  void add_link_down(Place place, const fabric::Identity& peer) {
    const bool to_host = peer.type == fabric::NodeType::hca;
    report_.add(link_down, to_host ? Severity::info : Severity::warning, std::move(place),
                "the link was up, and is down");
  }

  const FabricCase& fabric_;
  const fabric::FabricReading& reading_;
  const fabric::Topology& topology_;
  Report& report_;
  std::vector<bool> reachable_;
  std::map<fabric::Guid, std::vector<const LostLink*>> lost_switches_;
};

}  // namespace

void check_presence(const FabricCase& fabric, Report& report) { Presence(fabric, report).check(); }

}  // namespace ibx::diagnosis
