#include "infiniband_exporter/analysis/timeline/differences.h"

#include <set>

#include "infiniband_exporter/analysis/timeline/device_events.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

using namespace event_type;

class Differences {
 public:
  Differences(const state::World& before, const state::World& after) : before_(before), after_(after) {}

  std::vector<Event> with(std::vector<Event> events) {
    for (const Event& event : events) {
      if (event.type == kDeviceReplaced || event.type == kDeviceVanished) came_or_went_.insert(event.place.guid);
    }
    for (DeviceIndex index = 0; index < after_.topology->devices.size(); ++index) {
      const Device& device = after_.topology->devices[index];
      if (device.is_aggregation_node()) continue;
      if (const auto earlier = before_.topology->find(device.guid)) {
        compare_device(before_.topology->devices[*earlier], device);
        compare_counters(*earlier, index);
      } else if (came_or_went_.insert(device.guid).second) {
        add_new_device(index);
      }
    }
    drop_consequences(events);
    std::ranges::move(found_, std::back_inserter(events));
    return events;
  }

 private:
  void add(std::string_view type, Place place, const std::string& what) {
    found_.push_back(make_event(after_, type, std::move(place), what));
  }

  void add_new_device(DeviceIndex index) {
    const Device& device = after_.topology->devices[index];
    std::vector<std::string> peers;
    for (const Port& port : device.ports) {
      if (edge_at(*after_.topology, index, port))
        peers.push_back(place_of(after_.topology->devices[port.peer], port.peer_port).brief());
    }
    add(kDeviceAdded, place_of(device), peers.empty() ? "is new" : "is new, at " + join_some(peers));
  }

  void compare_device(const Device& earlier, const Device& device) {
    if (earlier.name != device.name) add(kDeviceRenamed, place_of(device), "was called " + earlier.name);
    const auto firmware_in = [&](const state::World& world) {
      return world.inventory->contains(device.guid) ? world.inventory->at(device.guid).firmware : "";
    };
    const std::string was = firmware_in(before_);
    const std::string is = firmware_in(after_);
    if (!was.empty() && !is.empty() && was != is)
      add(kFirmwareChanged, place_of(device), fmt::format("runs firmware {}, and ran {}", is, was));
  }

  // Discards and waiting rise on every healthy fabric, and link-downs have events of their own.
  void compare_counters(DeviceIndex earlier, DeviceIndex index) {
    const Device& device = after_.topology->devices[index];
    std::vector<std::string> reset_ports;
    for (const Port& port : device.ports) {
      const state::PortRecord* from = before_.find_port(earlier, port.number);
      const state::PortRecord* to = after_.find_port(index, port.number);
      if (from == nullptr || to == nullptr) continue;
      std::vector<std::string> rises;
      bool was_reset = false;
      for (std::size_t position = 0; position < state::kFollowed.size(); ++position) {
        const auto was = from->trend.value(position);
        const auto is = to->trend.value(position);
        if (!was || !is) continue;
        was_reset = was_reset || *is < *was;
        if (*is > *was && (state::Trend::slot(position) & state::kErrorSlots) != 0)
          rises.push_back(fmt::format("{} by {}", kCounters[state::kFollowed[position]].field, *is - *was));
      }
      if (was_reset) reset_ports.push_back(std::to_string(port.number));
      if (!rises.empty()) add(kCounterRose, after_.place_at(index, port), "has counted errors: " + join(rises, ", "));
    }
    if (!reset_ports.empty()) {
      add(kCounterReset, place_of(device),
          fmt::format("has had its counters reset, at port{} {}", reset_ports.size() > 1 ? "s" : "",
                      join_some(reset_ports)));
    }
  }

  // The links of a device that came or went are its own change, and so is the link-down of a cable that was changed.
  void drop_consequences(std::vector<Event>& events) const {
    std::set<Place::Key> recabled;
    for (const Event& event : events) {
      if (event.type == kLinkUp) recabled.insert({event.place.key(), event.place.far_end().key()});
    }
    std::set<Place::Key> changed = recabled;
    for (const Event& event : events) {
      if (event.type == kCableChanged || event.type == kLinkRateChanged) changed.insert(event.place.key());
    }
    std::erase_if(events, [&](const Event& event) {
      const Place& place = event.place;
      if (event.type == kFindingRaised || event.type == kFindingCleared) return true;
      if (event.type == kCableChanged && (recabled.contains(place.key()) || came_or_went_.contains(place.guid)))
        return true;
      if (event.type == kLinkBounced && changed.contains(place.key())) return true;
      return is_of_link(event.type) && event.type != kLinkRateChanged &&
             (came_or_went_.contains(place.guid) || came_or_went_.contains(place.peer_guid));
    });
  }

  const state::World& before_;
  const state::World& after_;
  std::set<Guid> came_or_went_;
  std::vector<Event> found_;
};

}  // namespace

std::vector<Event> differences(const state::World& before, const state::World& after, std::vector<Event> events) {
  return Differences(before, after).with(std::move(events));
}

}  // namespace ibx::analysis
