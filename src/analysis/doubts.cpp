#include "infiniband_exporter/analysis/doubts.h"

#include <set>

#include "infiniband_exporter/analysis/own_plan.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

using enum DoubtCode;
using UnreadCause = std::optional<std::pair<DoubtCode, std::string>>;

bool is_stale(const state::World& world, Time read_at) { return world.time - read_at > world.watch.window; }

std::string not_for_a_window(const state::World& world) {
  return "not read in the last " + format_duration(world.watch.window);
}

bool has_unread_port(const state::World& world, DeviceIndex index) {
  return std::ranges::any_of(world.topology->devices[index].ports, [&](const Port& port) {
    if (world.devices[index]->calm_ports[port.number]) return false;
    const state::PortRecord* record = world.find_port(index, port.number);
    const bool is_cable = !port.has_peer() || !world.topology->devices[port.peer].is_built_in;
    return is_cable && has_link(port.state) && has_link(world.state_of(index, port)) &&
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

// None if the device has been read.
UnreadCause why_unread(const Scene& scene, DeviceIndex index) {
  const state::World& world = scene.world;
  const Device& device = scene.topology().devices[index];
  const state::DeviceRecord* record = world.devices[index].get();
  if (!is_unicast(device.lid)) return {{no_lid, "without a LID"}};
  if (record == nullptr || !record->asked_at) return {{not_read_yet, "not read yet"}};
  if (is_stale(world, *record->asked_at)) return {{stale, not_for_a_window(world)}};
  if (scene.is_dead(index) || is_unplugged(world, device)) return {};
  if (record->unanswered == Unanswered::unrouted)
    return {{unrouted, "alive, but not reached by the subnet manager's routes"}};
  if (scene.is_silent(index)) return {{unanswered, "silent, perhaps for a fault on the way"}};
  if (record->contact == Contact::wrong_device) return {{wrong_device, "no longer confirmed at the known LID"}};
  if (record->contact != Contact::answered)
    return {{read_failed, world.watch.dump ? "without counters in the dump" : "not read"}};
  if (world.follows(device) && has_unread_port(world, index)) return {{read_in_part, "read only in part"}};
  return {};
}

void add_unread_devices(const Scene& scene, std::vector<UnreadDevice>& unread) {
  for (DeviceIndex index = 0; index < scene.topology().devices.size(); ++index) {
    const Device& device = scene.topology().devices[index];
    const auto& record = scene.world.devices[index];
    if (UnreadCause cause = scene.world.asks(device) && !device.is_built_in ? why_unread(scene, index) : UnreadCause())
      unread.push_back({cause->first,
                        place_of(device),
                        device.is_switch(),
                        std::move(cause->second),
                        {},
                        record ? record->failure : ""});
  }
}

// Empty if it was read, or has no such registers. Not answering counts as that, unless a device of its model answers.
std::string_view why_unsurveyed(const state::World& world, Survey survey, const SurveyStatus& status,
                                bool model_answers) {
  using enum SurveyStatus::Outcome;
  const auto interval = world.watch.surveys.interval(survey);  // ibswinfo has none.
  if (status.outcome == not_asked) return "not read yet";
  if (status.has_failed() || (status.outcome == ignored && model_answers && interval)) return "not answering";
  return status.outcome == read && interval && world.time - status.time > 2 * *interval + world.watch.window ? "overdue"
                                                                                                             : "";
}

void add_unsurveyed_devices(const Scene& scene, Survey survey, std::vector<UnreadDevice>& unread) {
  const state::World& world = scene.world;
  const auto status_of = [&](const Device& device) {
    const state::PhysicalRecord* record = world.find_physical(device.guid);
    return record != nullptr ? record->status(survey) : SurveyStatus{};
  };
  std::set<std::uint16_t> answering_models;
  for (const Device& device : scene.topology().devices) {
    if (status_of(device).outcome == SurveyStatus::Outcome::read) answering_models.insert(device.model);
  }

  for (DeviceIndex index = 0; index < scene.topology().devices.size(); ++index) {
    const Device& device = scene.topology().devices[index];
    if (!world.surveys(survey, device) || scene.is_silent(index) || is_unplugged(world, device)) continue;
    const std::string_view cause =
        why_unsurveyed(world, survey, status_of(device), answering_models.contains(device.model));
    if (!cause.empty())
      unread.push_back({registers_unread, place_of(device), device.is_switch(), std::string(cause), survey});
  }
}

void add_unread_tables(const Scene& scene, Gaps& gaps) {
  const state::World& world = scene.world;
  for (DeviceIndex index = 0; world.watch.reads_partitions && index < scene.topology().devices.size(); ++index) {
    const Device& device = scene.topology().devices[index];
    const auto facts = world.inventory->find(device.guid);
    const bool is_read = facts != world.inventory->end() && facts->second.p_keys;
    if (device.is_host() && !is_read && !scene.is_dead(index) && !is_unplugged(world, device))
      gaps.devices.push_back({tables_unread, place_of(device), false, "without known partitions"});
  }
  if (!world.watch.reads_routes) return;
  if (!world.routes || !world.routes->is_settled) {
    gaps.general.push_back(
        {tables_unread,
         {},
         world.routes ? "the forwarding tables or the links are changing" : "the forwarding tables are not read yet"});
    return;
  }
  if (world.routes->may_loop)
    gaps.general.push_back({tables_unread, {}, "the routes form a ring, and " + world.routes->why_no_loops});
  for (const Place& place : world.routes->unread)
    gaps.devices.push_back({tables_unread, place, true, "without a known forwarding table"});
}

void add_fabric_gaps(const Scene& scene, Gaps& gaps) {
  const state::World& world = scene.world;
  if (scene.fabric.state == Gate::State::off) return;
  const auto add = [&](DoubtCode code, std::string message) { gaps.general.push_back({code, {}, std::move(message)}); };
  if (world.discovery.error) add(fabric_unread, world.discovery.error->message);
  if (world.sweep_error) add(fabric_unread, world.sweep_error->message);
  if (!scene.fabric.is_open() && !world.discovery.error && !world.sweep_error) add(fabric_unread, scene.fabric.reason);
  if (!scene.fabric.is_open() || world.sweep_error) return;
  add_unread_devices(scene, gaps.devices);
  for (const Survey survey : kSurveys) add_unsurveyed_devices(scene, survey, gaps.devices);
  add_unread_tables(scene, gaps);
  if (world.plan_match) {
    for (const std::string& problem : world.plan_match->doubts) add(plan_unusable, problem);
  }
  if (!world.agenda.subnet_managers || !world.watch.shard.reports_whole_fabric()) return;
  if (!world.managers.complete) {
    add(managers_unread, "the subnet managers are not read yet");
  } else if (is_stale(world, world.managers.time)) {
    add(managers_unread, "the subnet managers were " + not_for_a_window(world));
  }
}

Doubt doubt_about(const state::MemoryTrouble& trouble) {
  using Kind = state::MemoryTrouble::Kind;
  const DoubtCode code = trouble.kind == Kind::unread  ? memory_unread
                         : trouble.kind == Kind::newer ? memory_newer
                                                       : memory_damaged;
  return {code, {}, "the state directory's memory is incomplete: " + trouble.message};
}

// What was never ours to read is no doubt. The checks tell of that among what they have left out.
void add_cable_doubts(const Scene& scene, std::vector<Doubt>& doubts) {
  const state::World& world = scene.world;
  std::map<std::pair<DoubtCode, std::string>, std::vector<Place>> by_cause;
  for (const state::LocalCable& cable : scene.own_cables) {
    for (const Survey survey : kSurveys) {
      if (!state::is_surveyed(world, cable, survey) || !cable.has_link()) continue;
      const std::string_view cause = why_unsurveyed(world, survey, cable.physical().status(survey), false);
      const std::string& failure = cable.record->failures.at(static_cast<std::size_t>(survey));
      if (!cause.empty())
        by_cause[{registers_unread, fmt::format("for {}, {}", to_string(survey), failure.empty() ? cause : failure)}]
            .push_back(cable.place);
    }
  }
  if (world.watch.reads_neighbors && (world.host->neighbors_error || !world.host->neighbors_read_at)) {
    doubts.push_back({host_unread,
                      {.is_whole_host = true},
                      world.host->neighbors_error
                          ? "the neighbours cannot be read: " + world.host->neighbors_error->message
                          : "the neighbours are not read yet"});
  } else {
    for (const PlannedNeighbor& planned : planned_neighbors(world)) {
      if (planned.cable.has_link() && !planned.cable.record->neighbor_is_current)
        by_cause[{plan_unusable, "the plan cannot be checked where no switch is heard"}].push_back(planned.cable.place);
    }
  }
  for (const auto& [cause, places] : by_cause) {
    std::vector<std::string> names;
    for (const Place& place : places) names.push_back(place.near_end().describe());
    doubts.push_back({cause.first, places.front(), fmt::format("{}: {}", cause.second, join_some(names))});
  }
}

void add_host_doubts(const Scene& scene, std::vector<Doubt>& doubts) {
  const auto add = [&](DoubtCode code, std::string message, const std::string& adapter = "") {
    doubts.push_back({code, {.device = adapter, .is_whole_host = adapter.empty()}, std::move(message)});
  };
  const state::HostRecord& host = *scene.world.host;
  if (scene.host.state == Gate::State::blocked) add(host_unread, scene.host.reason);
  if (!scene.host.is_open()) return;
  add_cable_doubts(scene, doubts);
  if (!host.hanging.empty())
    add(host_unread, "reads of a local adapter hang: " + join_some(host.hanging), host.hanging.front());
  if (host.kernel_log_error && host.kernel_log_error->cause != Error::Cause::unavailable)
    add(host_unread, "the kernel log cannot be read: " + host.kernel_log_error->message);
  std::vector<std::string> never = host.late;
  bool has_stale = is_stale(scene.world, *host.read_at);
  for (const state::AdapterRecord& adapter : host.adapters) {
    if (adapter.device) std::erase(never, adapter.name);
    if (adapter.device && adapter.is_vital() && !adapter.device->reporters && !adapter.health.reporters.empty() &&
        !host.is_unread(adapter.name))
      add(host_unread, fmt::format("the health reporters of {} no longer answer", adapter.name), adapter.name);
    has_stale |= adapter.device && is_stale(scene.world, adapter.seen_at);
  }
  if (!never.empty()) add(host_unread, "some local adapters are not read yet: " + join_some(never));
  if (has_stale) add(host_unread, "this host's adapters were " + not_for_a_window(scene.world));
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
  if (!stateless.empty()) add(host_unread, "the state cannot be read of " + join_some(stateless));
  if (has_spare && !has_use && never.empty())
    add(no_data_port, "no port for data has a link, or shows that it ever had one");
}

}  // namespace

std::string_view to_string(DoubtCode code) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"memory_unread",    "memory_damaged",    "memory_newer", "fabric_unread", "managers_unread",
       "plan_unusable",    "dump_damaged",      "no_lid",       "not_read_yet",  "stale",
       "unrouted",         "unanswered",        "wrong_device", "read_failed",   "read_in_part",
       "registers_unread", "tables_unread",     "host_unread",  "no_data_port",  "jobs_unknown",
       "nothing_checked",  "unknown_place",     "no_link",      "not_watched",   "other_shard",
       "path_unfinished",  "daemon_unreachable"});
  static_assert(kNames.size() == static_cast<std::size_t>(daemon_unreachable) + 1);
  return kNames.at(static_cast<std::size_t>(code));
}

Gaps find_gaps(const Scene& scene) {
  Gaps gaps;
  if (scene.world.memory_trouble) gaps.general.push_back(doubt_about(*scene.world.memory_trouble));
  if (const auto& dump = scene.world.watch.dump; dump && !dump->damage.empty())
    gaps.general.push_back({dump_damaged, {}, dump->damage});
  add_fabric_gaps(scene, gaps);
  add_host_doubts(scene, gaps.general);
  return gaps;
}

std::vector<Doubt> doubts_about(std::span<const UnreadDevice* const> devices) {
  std::map<std::tuple<std::optional<Survey>, bool, std::string_view>, std::vector<const UnreadDevice*>> by_cause;
  for (const UnreadDevice* device : devices)
    by_cause[{device->survey, !device->survey && !device->is_switch, device->cause}].push_back(device);
  std::vector<Doubt> doubts;
  for (const auto& [key, group] : by_cause) {
    const UnreadDevice& first = *group.front();
    std::string lead = first.survey ? fmt::format("for {}, ", to_string(*first.survey)) : "";
    std::vector<std::string> names;
    for (const UnreadDevice* device : group) {
      names.push_back(device->place.describe());
      if (lead.empty() && !device->failure.empty()) lead = device->failure + "; ";
    }
    const std::string subject = first.survey      ? counted(names.size(), "device is", "devices are")
                                : first.is_switch ? counted(names.size(), "switch is", "switches are")
                                                  : counted(names.size(), "HCA port is", "HCA ports are");
    doubts.push_back(
        {first.code, first.place, fmt::format("{}{} {}: {}", lead, subject, first.cause, join_some(names))});
  }
  return doubts;
}

}  // namespace ibx::analysis
