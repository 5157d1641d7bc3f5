#include "infiniband_exporter/analysis/verdict/doubts.h"

#include <set>

#include "infiniband_exporter/analysis/layout/own_plan.h"
#include "infiniband_exporter/analysis/verdict/coverage.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

void add_fabric_doubts(const CheckContext& context, std::vector<Doubt>& doubts) {
  using enum DoubtCode;
  const state::World& world = context.world;
  if (context.fabric.state == Readiness::State::off) return;
  const auto add = [&](DoubtCode code, std::string message) { doubts.push_back({code, {}, std::move(message)}); };
  if (world.discovery.error) add(fabric_unread, world.discovery.error->message);
  if (world.sweep_error) add(fabric_unread, world.sweep_error->message);
  if (!context.fabric.is_ready() && !world.discovery.error && !world.sweep_error)
    add(fabric_unread, context.fabric.reason);
  if (!context.fabric.is_ready() || world.sweep_error) return;

  if (const unsigned count = context.topology().blind_spots; count > 0)
    add(fabric_unread,
        fmt::format("devices may be missing: discovery reports {}", counted(count, "failure", "failures")));
  std::set<std::string> refusing;
  for (const SilentPeer& silent : context.topology().silent_peers) {
    if (silent.refuses_key) refusing.insert(silent.peer.display_name());
  }
  if (!refusing.empty())
    add(fabric_unread, fmt::format("{} alive, but not to be read with the M_Key in --fabric.m-key-file: {}",
                                   counted(refusing.size(), "device is", "devices are"),
                                   join_some(std::vector(refusing.begin(), refusing.end()))));
  if (!context.xdr->chassis().all().empty() && !context.xdr->chassis().spans_planes())
    add(fabric_unread, "discovery has reached only one of the four planes of the XDR switches");
  if (world.plan_match) {
    for (const std::string& problem : world.plan_match->doubts) add(plan_unusable, problem);
  }
  if (!world.agenda.subnet_managers || !world.watch.shard.reports_whole_fabric()) return;
  if (!world.managers.complete) {
    add(managers_unread, "the subnet managers are not read yet");
  } else if (coverage::is_stale(world, world.managers.time)) {
    add(managers_unread, "the subnet managers were " + coverage::not_for_a_window(world));
  }
}

void add_neighbor_doubts(const state::World& world, std::vector<Doubt>& doubts) {
  const auto lldp = world.sources.find("lldp");
  if (lldp == world.sources.end() || !lldp->second.read_at || lldp->second.error) return;
  const auto add = [&](std::string_view where, auto is_so) {
    std::optional<Place> first;
    std::vector<std::string> names;
    for (const PlannedNeighbor& planned : planned_neighbors(world)) {
      if (!planned.link.is_up() || !is_so(planned, *planned.link.own().cable)) continue;
      if (!first) first = planned.link.place();
      names.push_back(planned.link.place_of_end(0).describe());
    }
    if (first)
      doubts.push_back({DoubtCode::plan_unusable, *first,
                        fmt::format("the plan cannot be checked where {}: {}", where, join_some(names))});
  };
  add("no switch is heard", [](const PlannedNeighbor& /*planned*/, const state::LocalCableRecord& cable) {
    return !cable.neighbor_is_current;
  });
  add("the switch gives only an index of its port",
      [](const PlannedNeighbor& planned, const state::LocalCableRecord& cable) {
        return cable.neighbor_is_current && !planned.is_met_by(*cable.neighbor).has_value();
      });
}

// It has ports that could carry data, and uses none.
bool lacks_data_port(const CheckContext& context) {
  bool has_spare = false;
  for (const LocalEnd& end : context.local_ports) {
    const bool is_active = end.port.state == host::Port::kActive;
    const bool serves_pods = end.record.role == host::Role::virtual_port && is_active && !end.device.is_in_guest;
    if (end.record.is_needed || serves_pods) return false;
    const bool may_be_a_guests_rail = end.device.is_in_guest && !end.port.is_ethernet() && end.port.guid;
    has_spare = has_spare || end.record.role == host::Role::spare || may_be_a_guests_rail;
  }
  return has_spare && !context.fabric.is_ready();
}

void add_host_doubts(const CheckContext& context, std::vector<Doubt>& doubts) {
  if (!context.host.is_ready()) return;
  const auto add = [&](DoubtCode code, std::string message) {
    doubts.push_back({code, {.is_whole_host = true}, std::move(message)});
  };
  const state::HostRecord& host = *context.world.host;
  for (const auto& [name, source] : context.world.sources) {
    if (source.error)
      add(DoubtCode::host_unread, fmt::format("{} cannot be read: {}", source.subject, source.error->message));
    if (!source.read_at) add(DoubtCode::host_unread, fmt::format("{} are not read yet", source.subject));
  }
  add_neighbor_doubts(context.world, doubts);
  if (host.kernel_log_error && host.kernel_log_error->cause != Error::Cause::unavailable)
    add(DoubtCode::host_unread, "the kernel log cannot be read: " + host.kernel_log_error->message);
  if (context.local_ports.empty() && coverage::is_stale(context.world, host.read_at.value_or(Time())))
    add(DoubtCode::host_unread, "this host was " + coverage::not_for_a_window(context.world));
  if (lacks_data_port(context) && host.late.empty())
    add(DoubtCode::no_data_port, "no port for data has a link, or shows that it ever had one");
}

}  // namespace

std::string_view to_string(DoubtCode code) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"memory_unread",   "memory_damaged", "memory_newer",     "memory_unwritten", "fabric_unread",
       "managers_unread", "plan_unusable",  "dump_damaged",     "dump_incomplete",  "no_lid",
       "not_read_yet",    "stale",          "unrouted",         "unanswered",       "wrong_device",
       "read_failed",     "read_in_part",   "registers_unread", "tables_unread",    "host_unread",
       "no_data_port",    "jobs_unknown",   "nothing_checked",  "unknown_place",    "no_link",
       "not_watched",     "zone_unknown",   "other_shard",      "path_unfinished",  "daemon_unreachable"});
  static_assert(kNames.size() == static_cast<std::size_t>(DoubtCode::daemon_unreachable) + 1);
  return kNames.at(static_cast<std::size_t>(code));
}

std::optional<DoubtCode> doubt_code_named(std::string_view name) {
  for (unsigned number = 0; number <= static_cast<unsigned>(DoubtCode::daemon_unreachable); ++number) {
    if (to_string(static_cast<DoubtCode>(number)) == name) return static_cast<DoubtCode>(number);
  }
  return std::nullopt;
}

std::vector<Doubt> general_doubts(const CheckContext& context) {
  std::vector<Doubt> doubts;
  if (const auto& dump = context.world.watch.dump) {
    if (!dump->damage.empty()) doubts.push_back({DoubtCode::dump_damaged, {}, dump->damage});
    if (!dump->omissions.empty()) doubts.push_back({DoubtCode::dump_incomplete, {}, dump->omissions});
  }
  add_fabric_doubts(context, doubts);
  add_host_doubts(context, doubts);
  return doubts;
}

}  // namespace ibx::analysis
