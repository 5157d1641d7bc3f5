#include "infiniband_exporter/answers/verdict.h"

namespace ibx::answers {

End End::of(const ibx::Place& place) {
  return {guid_or_empty(place.guid), place.port, place.name, place.port_label, other_display_name(place)};
}

std::string End::describe() const {
  const std::string& shown = display_name.empty() ? name : display_name;
  if (!port) return port_label.empty() ? shown : fmt::format("{}/{}", shown, port_label);
  if (port_label.empty()) return fmt::format("{}/{}", shown, *port);
  return fmt::format("{}/{} (label {})", shown, *port, port_label);
}

Place Place::of(const ibx::Place& place) {
  const End far = End::of(place.far_end());
  return {End::of(place), place.peer,       guid_or_empty(place.peer_guid), place.peer_port, place.device, place.netdev,
          far.port_label, far.display_name, std::string(place.host())};
}

std::string Place::describe_near() const {
  End end = near;
  std::string& shown = end.display_name.empty() ? end.name : end.display_name;
  if (!device.empty()) shown += (shown.empty() ? "" : " ") + device;
  return end.describe();
}

Event Event::of(const ibx::Event& event) {
  return {event.time,   event.type, event.check, Place::of(event.place), event.summary, event.jobs,
          event.reason, event.by,   event.pods};
}

}  // namespace ibx::answers
