#include "simulation/incidents.h"

#include <SQLiteCpp/Database.h>

#include <filesystem>
#include <fstream>

namespace ibx::simulation {
namespace {

namespace fs = std::filesystem;

std::size_t index_of(const Model& model, const Cable& cable) { return &cable - model.cables.data(); }

std::string name_of(const Model& model, const Cable& cable) {
  return fmt::format("{}/{} - {}", model.nodes[cable.ends[0].node].name, cable.ends[0].port,
                     model.nodes[cable.ends[1].node].name);
}

// The last cables are those between switches, and are chosen more often than their share.
Cable& any_cable(Cluster& cluster, unsigned choice) {
  constexpr unsigned kUplinks = 6;
  std::vector<Cable>& cables = cluster.model.cables;
  return cables[cables.size() - 1 - choice / 2 % (choice % 2 == 0 ? kUplinks : cables.size())];
}

template <class Thing, class Matches>
Thing* one_of(std::vector<Thing>& things, unsigned choice, Matches matches) {
  std::vector<Thing*> matching;
  for (Thing& thing : things) {
    if (matches(thing)) matching.push_back(&thing);
  }
  return matching.empty() ? nullptr : matching[choice % matching.size()];
}

bool is_faulty(const Cable& cable) { return cable.is_noisy || cable.is_dim || cable.is_narrow || cable.flaps; }

void forget_cables_of(Cluster& cluster, NodeIndex node) {
  cluster.forget_sightings([&](Fault fault) {
    if (!fault.is_of_cable()) return fault.kind == Fault::Kind::dead_switch && fault.subject == node;
    return std::ranges::count(cluster.model.cables[fault.subject].ends, node, &Socket::node) > 0;
  });
}

void power_off(Model& model, Node& node) {
  node.is_on = false;
  node.ignores_perfmgt = false;
  model.count_downs();
  node.counters.clear();
  node.table.clear();
}

void exchange(Cluster& cluster, Node& node) {
  power_off(cluster.model, node);
  cluster.model.give_new_guid(node);
  node.is_on = true;
  forget_cables_of(cluster, &node - cluster.model.nodes.data());
}

std::string cable_is_pulled(Cluster& cluster, unsigned choice) {
  Cable& cable = any_cable(cluster, choice);
  return std::exchange(cable.is_plugged, false) ? name_of(cluster.model, cable) + " is pulled" : "";
}

std::string cable_is_plugged_in(Cluster& cluster, unsigned choice) {
  Cable* cable = one_of(cluster.model.cables, choice, [](const Cable& any) { return !any.is_plugged; });
  if (cable != nullptr) cable->is_plugged = true;
  return cable != nullptr ? name_of(cluster.model, *cable) + " is plugged in" : "";
}

std::string cable_goes_bad(Cluster& cluster, unsigned choice) {
  Model& model = cluster.model;
  Cable& cable = any_cable(cluster, choice / 4);
  if (!model.is_up(cable) || is_faulty(cable)) return "";
  constexpr std::array kWays{&Cable::is_noisy, &Cable::is_dim, &Cable::is_narrow, &Cable::flaps};
  constexpr std::array kWords{" turns noisy", " fades", " trains to one lane", " begins to flap"};
  cable.*kWays[choice % 4] = true;
  cable.bad_end = choice / 4096 % 2;
  if (cable.is_noisy) model.counters_at(cable.ends[cable.bad_end]).errors += 5000;
  model.bounce(cable, cable.flaps ? 3 : cable.is_narrow ? 1 : 0);
  return name_of(model, cable) + kWords[choice % 4] + (cable.bad_end == 1 ? " at its far end" : "");
}

std::string bad_cable_bounces_or_dies(Cluster& cluster, unsigned choice) {
  Cable* cable = one_of(cluster.model.cables, choice / 2,
                        [&](const Cable& any) { return is_faulty(any) && cluster.model.is_up(any); });
  if (cable == nullptr) return "";
  cable->is_plugged = choice % 2 == 0;
  if (cable->is_plugged) cluster.model.bounce(*cable, 1);
  return name_of(cluster.model, *cable) + (cable->is_plugged ? " bounces" : " dies");
}

std::string cable_is_replaced(Cluster& cluster, unsigned choice) {
  Cable* cable = one_of(cluster.model.cables, choice, is_faulty);
  if (cable != nullptr) fit_new_cable(cluster.model, *cable);
  return cable != nullptr ? name_of(cluster.model, *cable) + " gets a new cable" : "";
}

std::string cable_is_moved(Cluster& cluster, unsigned choice) {
  Model& model = cluster.model;
  Cable& cable = *one_of(model.cables, choice, [](const Cable& any) { return any.ends[1].node >= Model::kFirstRail; });
  const std::string name = name_of(model, cable);
  const bool was_plugged = std::exchange(cable.is_plugged, false);
  model.count_downs();
  for (Socket free{cable.ends[0].node, 1}; free.port <= Model::kSwitchPorts; ++free.port) {
    if (model.cable_at(free) != nullptr) continue;
    cable.ends[0] = free;
    break;
  }
  cable.is_plugged = was_plugged;
  cluster.forget_sightings([&](Fault fault) { return fault.is_of_cable() && fault.subject == index_of(model, cable); });
  return fmt::format("{} is moved to port {}", name, cable.ends[0].port);
}

// One host's two cables change places at the leaves, or change back. They are sound, so that no other fault moves.
std::string rails_are_crossed_or_put_right(Cluster& cluster, unsigned choice) {
  Model& model = cluster.model;
  const Cable* crossed = one_of(model.cables, 0, [&](const Cable& any) { return model.is_crossed(any); });
  const NodeIndex adapter =
      crossed != nullptr ? crossed->ends[1].node : Model::kFirstRail + choice % Model::kComputeHosts * 2;
  Cable* pair = one_of(model.cables, 0, [&](const Cable& any) { return any.ends[1].node == adapter; });
  const std::span<Cable, 2> cables(pair, 2);
  if (std::ranges::any_of(cables, [&](const Cable& cable) {
        return is_faulty(cable) || !model.is_up(cable) || model.nodes[cable.ends[1].node].is_old_model;
      }))
    return "";
  for (Cable& cable : cables) cable.is_plugged = false;
  model.count_downs();
  std::swap(cables[0].ends[0], cables[1].ends[0]);
  for (Cable& cable : cables) cable.is_plugged = true;
  // A port's counters tell of both cables that it has had.
  cables[0].times_down = cables[1].times_down = std::max(cables[0].times_down, cables[1].times_down);
  for (const Cable& cable : cables) forget_cables_of(cluster, cable.ends[1].node);
  return fmt::format("the cables of {} and the next adapter change places", model.nodes[adapter].name);
}

std::string switch_fails(Cluster& cluster, unsigned choice) {
  constexpr std::array<NodeIndex, 9> kVictims{0, 1, 0, 1, 3, 4, 3, 4, Model::kOwnLeaf};
  Node& node = cluster.model.nodes[kVictims[choice / 4 % kVictims.size()]];
  if (!node.is_on) return "";
  if (choice % 4 != 0) power_off(cluster.model, node);
  node.ignores_perfmgt = node.is_on;
  return node.name + (node.is_on ? " stops answering for its counters" : " dies");
}

std::string switch_returns_or_is_exchanged(Cluster& cluster, unsigned choice) {
  Node* node = one_of(cluster.model.nodes, choice / 3,
                      [](const Node& any) { return any.is_switch() && (!any.is_on || any.ignores_perfmgt); });
  if (node == nullptr) return "";
  const std::string name = node->name;
  if (choice % 3 == 0) {
    exchange(cluster, *node);
    node->name += "b";
  }
  node->is_on = true;
  node->ignores_perfmgt = false;
  return name + (choice % 3 == 0 ? " is exchanged" : " returns");
}

std::string adapter_is_exchanged(Cluster& cluster, unsigned choice) {
  Node& node = cluster.model.nodes[Model::kFirstRail + choice / 2 % (2 * Model::kComputeHosts)];
  if (!node.is_on) return "";
  exchange(cluster, node);
  node.is_old_model = choice % 2 == 0;
  return node.name + (node.is_old_model ? " is exchanged for a QDR adapter" : " is exchanged");
}

// All compute hosts, or one of them.
std::string hosts_go_off_or_on(Cluster& cluster, unsigned choice) {
  Model& model = cluster.model;
  const auto adapters = std::span(model.nodes).subspan(Model::kFirstRail);
  const bool are_all_on = std::ranges::all_of(adapters, &Node::is_on);
  const auto chosen =
      !are_all_on || choice % 2 == 0 ? adapters : adapters.subspan(choice % Model::kComputeHosts * 2, 2);
  for (Node& node : chosen) {
    if (are_all_on) power_off(model, node);
    node.is_on = !are_all_on;
  }
  return !are_all_on         ? "the hosts boot"
         : chosen.size() > 2 ? "the rack is switched off"
                             : "the host of " + chosen.front().name + " is switched off";
}

std::string managers_change(Cluster& cluster, unsigned choice) {
  std::optional<SmState>& own = cluster.model.nodes[Model::kOwnHost].manager;
  std::optional<SmState>& other = cluster.model.nodes[Model::kStandbyHost].manager;
  if (own && choice % 2 == 0) {
    own.reset();
    other = choice % 4 == 0 ? std::optional(SmState::master) : std::nullopt;
    return other ? "the manager fails over" : "both managers die";
  }
  other = SmState::standby;
  return std::exchange(own, SmState::master) ? "" : "both managers run again";
}

std::string exporter_restarts(Cluster& cluster, unsigned choice) {
  cluster.stop_exporter(/*is_killed=*/choice % 2 == 0);
  if (choice % 3 == 0) {
    cluster.clock.reboot();
    ++cluster.reboots;
  }
  const bool meets_lock = choice % 5 < 2 && cluster.disk == Disk::healthy;
  if (meets_lock) cluster.set_disk(Disk::busy);
  cluster.start_exporter();
  return fmt::format("the exporter is {}{} and starts{}", choice % 2 == 0 ? "killed" : "stopped",
                     choice % 3 == 0 ? ", its host reboots," : "", meets_lock ? " while its database is locked" : "");
}

std::string disk_changes(Cluster& cluster, unsigned choice) {
  cluster.set_disk(cluster.disk != Disk::healthy ? Disk::healthy : choice % 2 == 0 ? Disk::busy : Disk::full);
  return std::array{"the disk works again", "the disk is busy",
                    "the disk is full"}[static_cast<std::size_t>(cluster.disk)];
}

std::string disk_recovers(Cluster& cluster, unsigned choice) {
  return cluster.disk != Disk::healthy ? disk_changes(cluster, choice) : "";
}

std::string memory_is_damaged(Cluster& cluster, unsigned choice) {
  constexpr std::array kKeys{"departures", "findings", "topology", "device/%"};
  const std::string file = cluster.directory + "/state.db";
  if (cluster.disk != Disk::healthy || cluster.has_lost_memory) return "";
  cluster.stop_exporter(/*is_killed=*/true);
  const char* key = choice % 5 < kKeys.size() ? kKeys[choice % 5] : nullptr;
  if (key != nullptr) {
    SQLite::Database(file, SQLite::OPEN_READWRITE)
        .exec(fmt::format("UPDATE memory SET checksum = 1 WHERE key LIKE '{}'", key));
  } else {
    std::ofstream(file) << std::string(5000, 'x');
    cluster.has_lost_events = cluster.has_just_lost_events = true;
  }
  cluster.has_lost_memory = true;
  cluster.start_exporter();
  return fmt::format("the exporter is killed, and finds {} damaged",
                     key != nullptr ? fmt::format("the row {}", key) : "its file");
}

std::string directory_is_deleted(Cluster& cluster, unsigned /*choice*/) {
  const bool is_whole = cluster.disk == Disk::healthy && !cluster.exporter->main().latest().world->memory_trouble;
  if (!is_whole || !cluster.exporter->main().latest().world->fabric_is_current()) return "";
  fs::remove_all(cluster.directory);
  cluster.has_lost_events = cluster.has_just_lost_events = true;
  return "the state directory is deleted";
}

std::string wall_clock_jumps(Cluster& cluster, unsigned choice) {
  constexpr std::array<std::chrono::hours, 5> kErrors{30h, 2400h, -48h, 0h, 0h};
  cluster.clock.set_error(kErrors[choice % kErrors.size()]);
  return fmt::format("the wall clock is off by {} h", kErrors[choice % kErrors.size()].count());
}

std::string slurm_fails_or_works(Cluster& cluster, unsigned choice) {
  const bool fails = choice % 3 == 0;
  return std::exchange(cluster.slurm_fails, fails) == fails ? "" : fails ? "squeue fails" : "squeue works again";
}

std::string nothing_happens(Cluster& /*cluster*/, unsigned /*choice*/) { return "nothing happens"; }

}  // namespace

std::span<const IncidentKind> all_incidents() {
  static constexpr auto kIncidents = std::to_array<IncidentKind>({
      {3, cable_is_pulled},      {8, cable_is_plugged_in},  {7, cable_goes_bad},    {4, bad_cable_bounces_or_dies},
      {5, cable_is_replaced},    {1, cable_is_moved},       {4, switch_fails},      {7, switch_returns_or_is_exchanged},
      {1, adapter_is_exchanged}, {3, hosts_go_off_or_on},   {2, managers_change},   {5, exporter_restarts},
      {1, disk_changes},         {10, disk_recovers},       {1, memory_is_damaged}, {1, directory_is_deleted},
      {3, wall_clock_jumps},     {1, slurm_fails_or_works}, {8, nothing_happens},   {1, rails_are_crossed_or_put_right},
  });
  return kIncidents;
}

std::span<const IncidentKind> troubles_of_the_exporter() {
  static constexpr auto kTroubles = std::to_array<IncidentKind>(
      {{1, exporter_restarts}, {1, disk_changes}, {1, disk_recovers}, {1, wall_clock_jumps}, {1, nothing_happens}});
  return kTroubles;
}

void fit_new_cable(Model& model, Cable& cable) {
  cable.is_plugged = false;
  model.count_downs();
  cable = {.ends = cable.ends,
           .serial = ++model.last_serial,
           .times_down = cable.times_down,
           .was_up = false,
           .is_active = false};
}

void begin_anew(Cluster& cluster) {
  cluster.stop_exporter(/*is_killed=*/true);
  fs::remove_all(cluster.directory);
  cluster.model.count_downs();
  cluster.model.run_manager();
  // Or the repairs so far could add up to a link_history that nobody planted.
  for (Node& node : cluster.model.nodes) {
    for (auto& [port, counters] : node.counters) counters.downs = std::min<std::uint64_t>(counters.downs, 20);
  }
  cluster.start_exporter();
}

void repair_everything(Cluster& cluster) {
  Model& model = cluster.model;
  for (Node& node : model.nodes) {
    if (std::exchange(node.is_old_model, false)) exchange(cluster, node);
    node.is_on = true;
    node.ignores_perfmgt = false;
  }
  for (Cable& cable : model.cables) {
    if (is_faulty(cable) || !cable.is_plugged) fit_new_cable(model, cable);
  }
  model.count_downs();
  if (std::ranges::any_of(model.cables, [&](const Cable& cable) { return model.is_crossed(cable); }))
    rails_are_crossed_or_put_right(cluster, 0);
  managers_change(cluster, 1);
  cluster.slurm_fails = false;
}

void acknowledge_damage(const Cluster& cluster) {
  for (const auto& entry : fs::directory_iterator(cluster.directory)) {
    if (entry.path().filename().string().starts_with("state.db.damaged-")) fs::remove(entry.path());
  }
}

}  // namespace ibx::simulation
