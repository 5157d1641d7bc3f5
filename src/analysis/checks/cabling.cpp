#include <algorithm>

#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/base/text.h"

// The fabric against the expected topology.
namespace ibx::analysis::checks {
namespace {

// The file may have been saved with or without a name map.
bool have_the_same_name(const Device& expected, const Device& actual) {
  const std::string name = to_lower(expected.name);
  return name == to_lower(actual.name) || name == to_lower(trim(actual.description));
}

// Which device of the fabric stands for each of the expected ones: the one with its GUID, or else a new one with
// its name, in its place.
std::vector<std::optional<DeviceIndex>> match_devices(const Topology& expected, const Topology& actual) {
  std::vector<std::optional<DeviceIndex>> matches(expected.devices.size());
  std::vector<bool> taken(actual.devices.size());
  std::vector<std::pair<DeviceIndex, DeviceIndex>> queue;
  const auto match = [&](DeviceIndex planned, DeviceIndex found) {
    matches[planned] = found;
    taken[found] = true;
    queue.emplace_back(planned, found);
  };
  for (DeviceIndex index = 0; index < expected.devices.size(); ++index) {
    if (const auto found = actual.find(expected.devices[index].guid)) match(index, *found);
  }
  for (std::size_t next = 0; next < queue.size(); ++next) {  // NOLINT(modernize-loop-convert): the queue grows.
    const auto [planned, found] = queue[next];
    for (const Port& port : expected.devices[planned].ports) {
      if (!port.has_peer() || matches[port.peer]) continue;
      const Port* real = actual.devices[found].find_port(port.number);
      if (real == nullptr || !real->has_peer() || taken[real->peer]) continue;
      if (have_the_same_name(expected.devices[port.peer], actual.devices[real->peer])) match(port.peer, real->peer);
    }
  }
  return matches;
}

class Cabling {
 public:
  explicit Cabling(const Scene& scene)
      : scene_(scene), actual_(scene.topology()), matches_(match_devices(*scene.world.expected, actual_)) {
    missing.ran = miswired.ran = unexpected.ran = true;
    for (const Link& planned : links_of(*scene.world.expected)) check(planned);
    std::ranges::sort(planned_ports_);
    for (const Link& link : scene.links) {
      if (is_planned(link.near) || is_planned(link.far) || !scene.owns(*link.near.device)) continue;
      if (!scene.world.is_down(link)) unexpected.fault(place_of(link), "the expected topology has no cable here");
    }
  }

  Verdicts missing;
  Verdicts miswired;
  Verdicts unexpected;

 private:
  // Without a port if the fabric lacks the device or the port.
  End find(const End& planned) {
    const auto index = matches_[planned.index];
    if (!index) return {};
    const End end{*index, &actual_.devices[*index], actual_.devices[*index].find_port(planned.port->number)};
    if (end.port != nullptr) planned_ports_.push_back(end.port);
    return end;
  }

  bool is_planned(const End& end) const { return std::ranges::binary_search(planned_ports_, end.port); }

  bool is_up(const End& end) const {
    return end.port != nullptr && scene_.world.state_of(end.index, *end.port) != PortState::down;
  }

  bool is_cabled(const End& end) const { return is_up(end) && end.port->has_peer(); }

  void check(const Link& planned) {
    const End near = find(planned.near);
    const End far = find(planned.far);
    if (is_cabled(near) && is_cabled(far) && near.port->peer == far.index && near.port->peer_port == far.port->number)
      return;
    if (is_cabled(near)) {
      add_miswired(near, planned.far);
    } else if (is_cabled(far) && far.device->is_switch()) {
      add_miswired(far, planned.near);
    } else if (is_cabled(far) && near.device != nullptr) {
      add(miswired, *near.device, planned,
          fmt::format("the port is down, and {} is plugged into {}", planned.far.device->name, describe_peer(far)));
    } else if (is_up(near) || is_up(far)) {
      // Its peer is silent or its state unknown: nothing can be said about the cable.
      for (const End& end : {near, far}) {
        if (is_up(end)) miswired.unread({end.device->guid, end.port->number});
      }
    } else if (near.device != nullptr) {
      add_missing(*near.device, planned, far.device != nullptr);
    } else if (far.device != nullptr) {
      add_missing(*far.device, planned.seen_from_far_end(), false);
    }
  }

  std::string describe_peer(const End& end) const {
    return fmt::format("{} port {}", actual_.devices[end.port->peer].name, end.port->peer_port);
  }

  void add_miswired(const End& end, const End& planned_peer) {
    if (!scene_.owns(*end.device)) return;
    miswired.fault(place_of(*end.device, end.port->number, &actual_.devices[end.port->peer], end.port->peer_port),
                   fmt::format("expected {} port {}, found {}", planned_peer.device->name, planned_peer.port->number,
                               describe_peer(end)));
  }

  void add_missing(const Device& near, const Link& planned, bool peer_is_present) {
    const Device& peer = *planned.far.device;
    if (peer_is_present || !peer.is_switch()) {
      add(missing, near, planned,
          fmt::format("expected a cable to port {}, and the port is down", planned.far.port->number));
      return;
    }
    // A whole switch is one finding, and none if it is already reported as unresponsive.
    if (missing_switches_.insert(peer.guid).second && scene_.world.departures->find_device(peer.guid) == nullptr) {
      add(missing, near, planned, "the whole switch is missing from the fabric");
    }
  }

  void add(Verdicts& verdicts, const Device& near, const Link& planned, std::string evidence) {
    if (!scene_.owns(near)) return;
    const auto peer = matches_[planned.far.index];
    verdicts.fault(place_of(near, planned.near.port->number, peer ? &actual_.devices[*peer] : planned.far.device,
                            planned.far.port->number),
                   std::move(evidence));
  }

  const Scene& scene_;
  const Topology& actual_;
  const std::vector<std::optional<DeviceIndex>> matches_;
  std::vector<const Port*> planned_ports_;
  std::set<Guid> missing_switches_;
};

}  // namespace

void link_missing(const Scene& scene, Verdicts& verdicts) { verdicts = Cabling(scene).missing; }
void link_miswired(const Scene& scene, Verdicts& verdicts) { verdicts = Cabling(scene).miswired; }
void link_unexpected(const Scene& scene, Verdicts& verdicts) { verdicts = Cabling(scene).unexpected; }

}  // namespace ibx::analysis::checks
