#include "infiniband_exporter/analysis/doubts.h"

#include <set>

#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

bool is_stale(const state::World& world, Time read_at) { return world.time - read_at > world.watch.window; }

std::string not_for_a_window(const state::World& world) {
  return "not read in the last " + format_duration(world.watch.window);
}

bool has_unread_port(const state::World& world, DeviceIndex index) {
  return std::ranges::any_of(world.topology->devices[index].ports, [&](const Port& port) {
    const state::PortRecord* record = world.find_port(index, port.number);
    return has_link(port.state) && has_link(world.state_of(index, port)) &&
           (record == nullptr || !record->has_counters() || is_stale(world, record->trend.read_at));
  });
}

// An adapter whose cable is out cannot answer, and link_down says so.
bool is_unplugged(const state::World& world, const Device& device) {
  return !device.is_switch() && std::ranges::all_of(device.ports, [&](const Port& port) {
    const Port* far = port.has_peer() ? world.topology->devices[port.peer].find_port(port.peer_port) : nullptr;
    return far != nullptr && world.state_of(port.peer, *far) == PortState::down;
  });
}

// Empty if the device has been read.
std::string why_unread(const Scene& scene, DeviceIndex index) {
  const state::World& world = scene.world;
  const Device& device = scene.topology().devices[index];
  const state::DeviceRecord* record = world.devices[index].get();
  if (!is_unicast(device.lid)) return "without a LID";
  if (record == nullptr || !record->asked_at) return "not read yet";
  if (is_stale(world, *record->asked_at)) return not_for_a_window(world);
  if (scene.is_dead(index) || is_unplugged(world, device)) return "";
  if (record->silence == Silence::unrouted) return "alive, but not reached by the subnet manager's routes";
  if (scene.is_silent(index)) return "silent, perhaps for a fault on the way";
  if (record->contact == Contact::wrong_device) return "no longer confirmed at the known LID";
  if (record->contact != Contact::answered) return "not read";
  return world.follows(device) && has_unread_port(world, index) ? "read only in part" : "";
}

void add_device_doubts(const Scene& scene, std::vector<std::string>& doubts) {
  struct Unread {
    std::string failure;
    std::vector<std::string> names;
  };
  std::map<std::pair<bool, std::string>, Unread> by_cause;
  for (DeviceIndex index = 0; index < scene.topology().devices.size(); ++index) {
    const Device& device = scene.topology().devices[index];
    const std::string cause = scene.world.asks(device) ? why_unread(scene, index) : "";
    if (cause.empty()) continue;
    Unread& unread = by_cause[{!device.is_switch(), cause}];
    unread.names.push_back(place_of(device).describe());
    if (unread.failure.empty() && scene.world.devices[index]) unread.failure = scene.world.devices[index]->failure;
  }
  for (const auto& [key, unread] : by_cause) {
    const auto& [are_adapters, cause] = key;
    const std::size_t count = unread.names.size();
    doubts.push_back(fmt::format(
        "{}{}{} {}: {}", unread.failure, unread.failure.empty() ? "" : "; ",
        are_adapters ? counted(count, "HCA port is", "HCA ports are") : counted(count, "switch is", "switches are"),
        cause, join_some(unread.names)));
  }
}

// Empty if it was read, or has no such registers. Silence counts as that, unless a device of its model answers.
std::string_view why_unsurveyed(const state::World& world, Survey survey, const SurveyStatus& status,
                                bool model_answers) {
  using enum SurveyStatus::Outcome;
  const auto interval = world.watch.surveys.interval(survey);  // ibswinfo has none.
  if (status.outcome == not_asked) return "not read yet";
  if (status.has_failed() || (status.outcome == ignored && model_answers && interval)) return "not answering";
  return status.outcome == read && interval && world.time - status.time > 2 * *interval + world.watch.window ? "overdue"
                                                                                                             : "";
}

void add_survey_doubts(const Scene& scene, Survey survey, std::vector<std::string>& doubts) {
  const state::World& world = scene.world;
  const auto status_of = [&](const Device& device) {
    const state::PhysicalRecord* record = world.find_physical(device.guid);
    return record != nullptr ? record->status(survey) : SurveyStatus{};
  };
  std::set<std::uint16_t> answering_models;
  for (const Device& device : scene.topology().devices) {
    if (status_of(device).outcome == SurveyStatus::Outcome::read) answering_models.insert(device.model);
  }
  std::map<std::string_view, std::vector<std::string>> by_cause;
  for (DeviceIndex index = 0; index < scene.topology().devices.size(); ++index) {
    const Device& device = scene.topology().devices[index];
    if (!world.surveys(survey, device) || scene.is_silent(index) || is_unplugged(world, device)) continue;
    const std::string_view cause =
        why_unsurveyed(world, survey, status_of(device), answering_models.contains(device.model));
    if (!cause.empty()) by_cause[cause].push_back(place_of(device).describe());
  }
  for (const auto& [cause, names] : by_cause) {
    doubts.push_back(fmt::format("for {}, {} {}: {}", to_string(survey),
                                 counted(names.size(), "device is", "devices are"), cause, join_some(names)));
  }
}

void add_fabric_doubts(const Scene& scene, std::vector<std::string>& doubts) {
  const state::World& world = scene.world;
  if (scene.fabric.state == Gate::State::off) return;
  if (world.discovery.error) doubts.push_back(world.discovery.error->message);
  if (world.sweep_error) doubts.push_back(world.sweep_error->message);
  if (!scene.fabric.is_open() && doubts.empty()) doubts.push_back(scene.fabric.reason);
  if (!scene.fabric.is_open() || world.sweep_error) return;
  add_device_doubts(scene, doubts);
  if (world.plan_match) std::ranges::copy(world.plan_match->doubts, std::back_inserter(doubts));
  for (const Survey survey : kSurveys) add_survey_doubts(scene, survey, doubts);
  if (!world.plan.subnet_managers || !world.watch.shard.reports_whole_fabric()) return;
  if (!world.managers.complete) {
    doubts.emplace_back("the subnet managers are not read yet");
  } else if (is_stale(world, world.managers.time)) {
    doubts.push_back("the subnet managers were " + not_for_a_window(world));
  }
}

void add_host_doubts(const Scene& scene, std::vector<std::string>& doubts) {
  const state::HostRecord& host = *scene.world.host;
  if (scene.host.state == Gate::State::blocked) doubts.push_back(scene.host.reason);
  if (!scene.host.is_open()) return;
  if (!host.hanging.empty()) doubts.push_back("reads of a local adapter hang: " + join_some(host.hanging));
  std::vector<std::string> never = host.late;
  bool has_stale = is_stale(scene.world, *host.read_at);
  for (const state::AdapterRecord& adapter : host.adapters) {
    if (adapter.device) std::erase(never, adapter.name);
    has_stale |= adapter.device && is_stale(scene.world, adapter.seen_at);
  }
  if (!never.empty()) doubts.push_back("some local adapters are not read yet: " + join_some(never));
  if (has_stale) doubts.push_back("this host's adapters were " + not_for_a_window(scene.world));
  std::vector<std::string> stateless;
  bool has_spare = false;
  bool has_use = scene.fabric.is_open();
  for (const LocalEnd& end : scene.local_ports) {
    const bool is_active = end.port.state == host::Port::kActive;
    const bool may_be_a_guests_rail = end.device.is_in_guest && !end.port.is_ethernet() && end.port.guid;
    has_spare = has_spare || end.record.role == host::Role::spare || may_be_a_guests_rail;
    has_use = has_use || end.record.is_vital ||
              (end.record.role == host::Role::virtual_port && is_active && !end.device.is_in_guest);
    if (!end.port.state && end.record.is_vital) stateless.push_back(end.place().describe());
  }
  if (!stateless.empty()) doubts.push_back("the state cannot be read of " + join_some(stateless));
  if (has_spare && !has_use && never.empty())
    doubts.emplace_back("no port for data has a link, or shows that it ever had one");
}

}  // namespace

std::vector<std::string> find_doubts(const Scene& scene) {
  std::vector<std::string> doubts;
  add_fabric_doubts(scene, doubts);
  add_host_doubts(scene, doubts);
  return doubts;
}

}  // namespace ibx::analysis
