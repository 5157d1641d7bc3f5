#include "simulation/drill_faults.h"

#include "infiniband_exporter/analysis/checks/table.h"
#include "simulation/incidents.h"

namespace ibx::simulation {
namespace {

using enum DrillFault::Takes;
using enum DrillFault::Needs;

constexpr NodeIndex kFirstRailLeaf = Model::kOwnLeaf + 1;
constexpr NodeIndex kSecondRailLeaf = Model::kOwnLeaf + 2;
constexpr std::uint8_t kToFirstSpine = Model::kSwitchPorts;
constexpr std::uint8_t kToSecondSpine = Model::kSwitchPorts - 1;

Cable& cable_in(Model& model, Socket socket) { return model.cables[model.cable_at(socket) - model.cables.data()]; }

// A cable is filed at its switch port, or between two switches at the lower GUID.
std::string where_is(const Model& model, const Cable& cable) {
  const auto rank = [&](Socket end) {
    return std::pair(!model.nodes[end.node].is_switch(), model.nodes[end.node].guid);
  };
  const Socket end = std::ranges::min(cable.ends, {}, rank);
  return fmt::format("{}/{}", model.nodes[end.node].name, end.port);
}

// One of the first two rails' cables, an uplink of those rails, or this host's.
template <DrillFault::Takes kTakes>
Cable& chosen_cable(Cluster& cluster, unsigned choice) {
  const NodeIndex leaf = kFirstRailLeaf + choice / 2 % 2;
  Socket socket{Model::kOwnLeaf, 1};
  if (kTakes == kHostCable) socket = {leaf, static_cast<std::uint8_t>(1 + choice / 4 % Model::kComputeHosts)};
  if (kTakes == kUplink) socket = {leaf, kToSecondSpine};
  Cable& cable = cable_in(cluster.model, socket);
  cable.bad_end = choice % 2;
  return cable;
}

// The repair is a new cable, and a reset of the counters at its ends.
Planted at_cable(Cluster& cluster, Cable& cable, const std::string& check) {
  const std::size_t index = &cable - cluster.model.cables.data();
  return {{{check, where_is(cluster.model, cable)}}, [&model = cluster.model, index] {
            fit_new_cable(model, model.cables[index]);
            for (const Socket end : model.cables[index].ends) model.counters_at(end) = {};
          }};
}

template <class Value>
std::function<void()> set_until_repaired(Value& field, std::type_identity_t<Value> value) {
  return [&field, healthy = std::exchange(field, std::move(value))] { field = healthy; };
}

template <DrillFault::Takes kTakes, bool Cable::* kFlaw, analysis::Rule* kCheck>
Planted flawed(Cluster& cluster, unsigned choice) {
  Cable& cable = chosen_cable<kTakes>(cluster, choice);
  cable.*kFlaw = true;
  return at_cable(cluster, cable, std::string(analysis::check_of(kCheck).name));
}

template <DrillFault::Takes kTakes>
Planted narrow(Cluster& cluster, unsigned choice) {
  Cable& cable = chosen_cable<kTakes>(cluster, choice);
  cable.is_narrow = true;
  cluster.model.bounce(cable, 1);
  return at_cable(cluster, cable, "link_degraded");
}

Planted garbled(Cluster& cluster, unsigned choice) {
  return {.repair = set_until_repaired(chosen_cable<kHostCable>(cluster, choice).garbles_registers, true),
          .subject = "bit_errors"};
}

Planted congested(Cluster& cluster, unsigned choice) {
  Cable& cable = chosen_cable<kHostCable>(cluster, choice);
  return {{{"link_congested", where_is(cluster.model, cable)}}, set_until_repaired(cable.is_congested, true)};
}

// The rise to the maximum is a finding too, and nothing shows that it has ended.
Planted stuck_at_adapter(Cluster& cluster, unsigned choice) {
  Model& model = cluster.model;
  const Cable& cable = chosen_cable<kHostCable>(cluster, choice);
  const std::string command = fmt::format("perfquery -R -G {} 1", format_guid(model.nodes[cable.ends[1].node].guid));
  return {{{"counter_saturated", where_is(model, cable), command}, {"link_errors", where_is(model, cable)}},
          set_until_repaired(model.counters_at(cable.ends[1]).is_stuck, true)};
}

// Only sysfs shows it, and the link is the fabric's too.
Planted stuck_in_sysfs(Cluster& cluster, unsigned /*choice*/) {
  return {{{"counter_saturated", "leaf0/1"}, {"link_errors", "leaf0/1"}},
          set_until_repaired(cluster.host.port("mlx5_0").counters["symbol_error"], 0xffff)};
}

Planted old_errors(Cluster& cluster, unsigned choice) {
  const Cable& cable = chosen_cable<kHostCable>(cluster, choice);
  return {{{"link_history", where_is(cluster.model, cable)}},
          set_until_repaired(cluster.model.counters_at(cable.ends[cable.bad_end]).errors, 900'000)};
}

Planted pulled_uplink(Cluster& cluster, unsigned choice) {
  Cable& cable = chosen_cable<kUplink>(cluster, choice);
  cable.is_plugged = false;
  Planted planted = at_cable(cluster, cable, "link_down");
  if (cluster.site.has_plan) planted.findings = {{"link_missing"}};
  return planted;
}

Planted uplink_never_there(Cluster& cluster, unsigned choice) {
  Cable& cable = chosen_cable<kUplink>(cluster, choice);
  return {{{"uplinks_missing", cluster.model.nodes[cable.ends[0].node].name}},
          set_until_repaired(cable.is_plugged, false)};
}

Planted rail_never_there(Cluster& cluster, unsigned choice) {
  return {{{"rail_missing"}}, set_until_repaired(chosen_cable<kHostCable>(cluster, choice).is_plugged, false)};
}

Planted crossed_rails(Cluster& cluster, unsigned choice) {
  const auto port = static_cast<std::uint8_t>(1 + choice % Model::kComputeHosts);
  const auto swap = [&model = cluster.model, port] {
    const std::array cables{&cable_in(model, {kFirstRailLeaf, port}), &cable_in(model, {kSecondRailLeaf, port})};
    for (Cable* cable : cables) cable->is_plugged = false;
    model.count_downs();
    std::swap(cables[0]->ends[0], cables[1]->ends[0]);
    for (Cable* cable : cables) cable->is_plugged = true;
  };
  swap();
  if (!cluster.site.has_plan) return {{{"rail_mismatch"}}, swap};
  return {{{"link_miswired", fmt::format("leaf1/{}", port)}, {"link_miswired", fmt::format("leaf2/{}", port)}}, swap};
}

// It joins the spines, where it changes no route between hosts.
Planted unplanned_cable(Cluster& cluster, unsigned /*choice*/) {
  Model& model = cluster.model;
  model.connect({0, 8}, {1, 8});
  return {{{"link_unexpected", where_is(model, model.cables.back())}}, [&cluster] {
            cluster.model.cables.pop_back();
            begin_anew(cluster);  // Or it would be a link that is down.
          }};
}

Planted dead_spine(Cluster& cluster, unsigned /*choice*/) {
  return {{{"device_unresponsive", "spine1"}}, set_until_repaired(cluster.model.nodes[1].is_on, false)};
}

Planted hung_spine(Cluster& cluster, unsigned /*choice*/) {
  return {{{"device_unresponsive", "spine0"}}, set_until_repaired(cluster.model.nodes[0].ignores_perfmgt, true)};
}

Planted hung_adapter(Cluster& cluster, unsigned choice) {
  const Cable& cable = chosen_cable<kHostCable>(cluster, choice);
  return {{{"device_unresponsive", where_is(cluster.model, cable)}},
          set_until_repaired(cluster.model.nodes[cable.ends[1].node].ignores_perfmgt, true)};
}

Planted hot_spine(Cluster& cluster, unsigned /*choice*/) {
  return {{{"switch_hardware", "spine0"}}, set_until_repaired(cluster.model.nodes[0].is_hot, true)};
}

Planted no_counters(Cluster& cluster, unsigned /*choice*/) {
  const auto set = [&model = cluster.model](bool ignores) {
    for (Node& node : model.nodes) node.ignores_perfmgt = ignores;
  };
  set(true);
  return {{{"counters_unreachable"}}, [set] { set(false); }};
}

Planted no_manager(Cluster& cluster, unsigned /*choice*/) {
  return {{{"sm_missing"}}, set_until_repaired(cluster.model.nodes[Model::kOwnHost].manager, std::nullopt)};
}

Planted two_masters(Cluster& cluster, unsigned /*choice*/) {
  return {{{"sm_multiple_masters"}},
          set_until_repaired(cluster.model.nodes[Model::kStandbyHost].manager, SmState::master)};
}

Planted no_standby(Cluster& cluster, unsigned /*choice*/) {
  return {{{"sm_no_standby", "head mlx5_0"}},
          set_until_repaired(cluster.model.nodes[Model::kStandbyHost].manager, std::nullopt)};
}

// The manager then routes that LID to the second of the two, so the routes to the first are broken too.
Planted shared_lid(Cluster& cluster, unsigned /*choice*/) {
  std::vector<Node>& nodes = cluster.model.nodes;
  return {{{"duplicate_address"}, {"route_broken"}},
          set_until_repaired(nodes[Model::kFirstRail + 2].lid, nodes[Model::kFirstRail].lid)};
}

Planted wrong_partition(Cluster& cluster, unsigned choice) {
  Node& adapter = cluster.model.nodes[chosen_cable<kHostCable>(cluster, choice).ends[1].node];
  return {{{"partition_mismatch", adapter.name}}, set_until_repaired(adapter.p_key, 0x8005)};
}

Planted broken_route(Cluster& cluster, unsigned /*choice*/) {
  std::vector<Node>& nodes = cluster.model.nodes;
  return {{{"route_broken"}}, set_until_repaired(nodes[kFirstRailLeaf].lost_route, nodes[Model::kFirstRail + 1].lid)};
}

std::function<void()> end_of_detours(Model& model) {
  return [&model] {
    for (Node& node : model.nodes) node.detours.clear();
  };
}

Planted one_uplink_for_all(Cluster& cluster, unsigned /*choice*/) {
  Model& model = cluster.model;
  for (NodeIndex target = Model::kFirstRail; target < model.nodes.size(); ++target)
    model.nodes[Model::kOwnLeaf].detours[target] = kToFirstSpine;
  return {{{"routes_uneven", "leaf0"}}, end_of_detours(model)};
}

// Each spine sends one host's packets down to the wrong leaf, which passes them up to the other spine.
Planted ring_of_routes(Cluster& cluster, unsigned /*choice*/) {
  Model& model = cluster.model;
  const NodeIndex on_first_rail = Model::kFirstRail;
  const NodeIndex on_second_rail = Model::kFirstRail + 1;
  const NodeIndex on_third_rail = model.nodes.size() - 1;
  const NodeIndex third_leaf = model.peer_of({on_third_rail, 1}).value().node;
  model.nodes[kFirstRailLeaf].detours = {{on_third_rail, kToFirstSpine}, {on_second_rail, kToFirstSpine}};
  model.nodes[0].detours = {{on_third_rail, kSecondRailLeaf}};
  model.nodes[kSecondRailLeaf].detours = {{on_third_rail, kToSecondSpine}, {on_first_rail, kToSecondSpine}};
  model.nodes[1].detours = {{on_second_rail, kFirstRailLeaf}};
  model.nodes[third_leaf].detours = {{on_second_rail, kToSecondSpine}};
  return {{{"credit_loop"}}, end_of_detours(model)};
}

// This host.

Planted going_on(Cluster& cluster, Expected finding, std::function<void(OwnHost&, std::uint64_t)> process) {
  const std::string name = finding.check;
  cluster.host.processes[name] = std::move(process);
  return {{std::move(finding)}, [&host = cluster.host, name] { host.processes.erase(name); }};
}

host::RoceLink& eth1(Cluster& cluster) { return cluster.host.port("mlx5_1").roce.value().links.front(); }

Planted lost_adapter(Cluster& cluster, unsigned /*choice*/) {
  return {{{"adapter_missing", "mlx5_1"}}, set_until_repaired(cluster.host.missing, {"mlx5_1"})};
}

Planted two_lost_adapters(Cluster& cluster, unsigned /*choice*/) {
  return {{{"adapter_missing", "mlx5_1"}, {"adapter_missing", "mlx5_2"}, {"ports_missing"}},
          set_until_repaired(cluster.host.missing, {"mlx5_1", "mlx5_2"})};
}

Planted no_verbs(Cluster& cluster, unsigned /*choice*/) {
  return {{{"adapter_unusable", "mlx5_1"}}, set_until_repaired(cluster.host.without_verbs, {"mlx5_1"})};
}

Planted fatal_firmware(Cluster& cluster, unsigned /*choice*/) {
  return {{{"adapter_fault", "mlx5_1"}},
          set_until_repaired(cluster.host.device("mlx5_1").reporters, {{{"fw_fatal", true, 1}}})};
}

Planted old_firmware(Cluster& cluster, unsigned /*choice*/) {
  return {{{"firmware_differs", "mlx5_1"}}, set_until_repaired(cluster.host.device("mlx5_1").firmware, "20.31.1014")};
}

Planted own_port_down(Cluster& cluster, unsigned /*choice*/) {
  return {{{"port_down", "mlx5_1"}}, set_until_repaired(cluster.host.port("mlx5_1").state, host::Port::kDown)};
}

Planted own_port_inactive(Cluster& cluster, unsigned /*choice*/) {
  return {{{"port_initializing", "mlx5_1"}},
          set_until_repaired(cluster.host.port("mlx5_1").state, host::Port::kInitializing)};
}

Planted slow_ethernet(Cluster& cluster, unsigned /*choice*/) {
  return {{{"link_degraded", "mlx5_1", "ethtool eth1"}},
          set_until_repaired(cluster.host.port("mlx5_1").bytes_per_second, 12.5e9)};
}

Planted narrow_pcie(Cluster& cluster, unsigned /*choice*/) {
  return {{{"pcie_degraded", "mlx5_1"}}, set_until_repaired(cluster.host.device("mlx5_1").pcie.lanes, 4)};
}

Planted noisy_pcie(Cluster& cluster, unsigned /*choice*/) {
  return going_on(cluster, {"pcie_errors", "mlx5_1"}, [](OwnHost& host, std::uint64_t seconds) {
    host.device("mlx5_1").pcie_errors[0].value() += 10 * seconds;
  });
}

Planted acs_on(Cluster& cluster, unsigned /*choice*/) {
  return {{{"gpudirect_blocked", "mlx5_1"}},
          set_until_repaired(cluster.host.device("mlx5_1").gpu_path.value().redirecting, {"0000:0e:00.0"})};
}

Planted one_subnet(Cluster& cluster, unsigned /*choice*/) {
  const std::uint32_t other = cluster.host.port("mlx5_2").addresses.front().address;
  return {{{"arp_ambiguous", "mlx5_1"}},
          set_until_repaired(cluster.host.port("mlx5_1").addresses.front().address, other + 1)};
}

Planted member_down(Cluster& cluster, unsigned /*choice*/) {
  return {{{"bond_degraded", "eth4"}},
          set_until_repaired(cluster.host.port("mlx5_bond_0").bond.value().members.back(), {"eth4", false, false})};
}

Planted noisy_member(Cluster& cluster, unsigned /*choice*/) {
  return going_on(cluster, {"link_errors", "eth3"}, [](OwnHost& host, std::uint64_t seconds) {
    host.port("mlx5_bond_0").wires.front().crc_errors.value() += seconds;
  });
}

// The switch is set up alike, or that would be a finding too.
Planted pfc_off(Cluster& cluster, unsigned /*choice*/) {
  return {{{"roce_pfc_off", "mlx5_1", "dcb pfc set dev eth1 prio-pfc 3:on"}},
          [here = set_until_repaired(eth1(cluster).dcb.value().pfc, 0),
           there = set_until_repaired(cluster.host.neighbors["eth1"].pfc, 0)] {
            here();
            there();
          }};
}

Planted ecn_off(Cluster& cluster, unsigned /*choice*/) {
  return {{{"roce_ecn_off", "mlx5_1"}}, set_until_repaired(eth1(cluster).ecn_reaction[3], false)};
}

Planted roce_v1(Cluster& cluster, unsigned /*choice*/) {
  return {{{"roce_no_v2_gid", "mlx5_1", "cma_roce_mode -d mlx5_1 -p 1 -m 2"}},
          set_until_repaired(cluster.host.port("mlx5_1").roce.value().default_mode, host::GidType::roce_v1)};
}

Planted shifted_gid(Cluster& cluster, unsigned /*choice*/) {
  return {{{"roce_identity", "mlx5_1"}}, set_until_repaired(cluster.host.port("mlx5_1").gids.front().index, 5)};
}

Planted no_ipoib(Cluster& cluster, unsigned /*choice*/) {
  return {{{"ipoib_down", ""}}, set_until_repaired(cluster.host.port("mlx5_0").ipoib.front().has_carrier, false)};
}

Planted members_differ_in_mtu(Cluster& cluster, unsigned /*choice*/) {
  return {{{"roce_mtu", "mlx5_bond_0"}},
          set_until_repaired(cluster.host.port("mlx5_bond_0").roce.value().links.front().mtu, 1500)};
}

Planted small_frames_at_switch(Cluster& cluster, unsigned /*choice*/) {
  return {{{"roce_switch_mismatch", "mlx5_1"}}, set_until_repaired(cluster.host.neighbors["eth1"].largest_frame, 1500)};
}

Planted lossy_roce(Cluster& cluster, unsigned /*choice*/) {
  return going_on(cluster, {"roce_retransmitting", "mlx5_1"}, [](OwnHost& host, std::uint64_t seconds) {
    host.port("mlx5_1").hw_counters["packet_seq_err"] += 1000 * seconds;
  });
}

Planted pause_storm(Cluster& cluster, unsigned /*choice*/) {
  return going_on(cluster, {"roce_pause_storm", "mlx5_1"}, [](OwnHost& host, std::uint64_t seconds) {
    host.port("mlx5_1").roce.value().links.front().statistics.begin()->second += 500'000 * seconds;
  });
}

}  // namespace

std::span<const DrillFault> all_drill_faults() {
  static constexpr auto kFaults = std::to_array<DrillFault>({
      {"a host's cable is noisy", kHostCable, kNothing,
       flawed<kHostCable, &Cable::is_noisy, analysis::checks::link_errors>},
      {"an uplink is noisy", kUplink, kNothing, flawed<kUplink, &Cable::is_noisy, analysis::checks::link_errors>},
      {"this host's cable is noisy", kOwnCable, kNothing,
       flawed<kOwnCable, &Cable::is_noisy, analysis::checks::link_errors>},
      {"a host's cable flaps", kHostCable, kNothing,
       flawed<kHostCable, &Cable::flaps, analysis::checks::link_flapping>},
      {"an uplink flaps", kUplink, kNothing, flawed<kUplink, &Cable::flaps, analysis::checks::link_flapping>},
      {"a host's cable has one lane", kHostCable, kNothing, narrow<kHostCable>},
      {"an uplink has one lane", kUplink, kNothing, narrow<kUplink>},
      {"a host's optic is dim", kHostCable, kNothing,
       flawed<kHostCable, &Cable::is_dim, analysis::checks::cable_alarm>},
      {"this host's optic is dim", kOwnCable, kNothing,
       flawed<kOwnCable, &Cable::is_dim, analysis::checks::cable_alarm>},
      {"a host's cable has bit errors", kHostCable, kNothing,
       flawed<kHostCable, &Cable::corrupts_bits, analysis::checks::link_ber>},
      {"an uplink has bit errors", kUplink, kNothing,
       flawed<kUplink, &Cable::corrupts_bits, analysis::checks::link_ber>},
      {"an optic fades", kAll, kAWeek, flawed<kHostCable, &Cable::fades, analysis::checks::cable_fading>},
      {"a register makes no sense", kHostCable, kNothing, garbled},
      {"a port discards", kHostCable, kNothing, congested},
      {"a counter is stuck at an adapter", kHostCable, kNothing, stuck_at_adapter},
      {"a counter is stuck in sysfs", kOwnCable, kNothing, stuck_in_sysfs},
      {"a link has old errors", kAll, kFirstDay | kOneShard, old_errors},
      {"an uplink is pulled", kUplink, kNothing, pulled_uplink},
      {"an uplink was never there", kAll, kFirstDay | kNoPlan, uplink_never_there},
      {"a rail was never there", kAll, kFirstDay | kNoPlan, rail_never_there},
      {"two rails are crossed", kHostCable, kNothing, crossed_rails},
      {"a cable is not in the plan", kAll, kPlan, unplanned_cable},
      {"a spine dies", kAll, kNothing, dead_spine},
      {"a spine gives no counters", kSpine, kNothing, hung_spine},
      {"an adapter gives no counters", kHostCable, kNothing, hung_adapter},
      {"a spine is too hot", kSpine, kNothing, hot_spine},
      {"no device gives counters", kAll, kOneShard, no_counters},
      {"the master dies", kAll, kNothing, no_manager},
      {"there are two masters", kManager, kNothing, two_masters},
      {"the standby dies", kManager, kNothing, no_standby},
      {"two adapters share a LID", kAll, kNothing, shared_lid},
      {"an adapter is in another partition", kHostCable, kNothing, wrong_partition},
      {"a leaf lacks a route", kAll, kNothing, broken_route},
      {"one uplink carries all routes", kAll, kNothing, one_uplink_for_all},
      {"the routes form a ring", kAll, kNothing, ring_of_routes},
      {"an adapter falls off the bus", kFirstRoce, kNothing, lost_adapter},
      {"two adapters fall off the bus", kFirstRoce, kNothing, two_lost_adapters},
      {"an adapter has no verbs device", kFirstRoce, kNothing, no_verbs},
      {"a firmware reports a fatal error", kFirstRoce, kNothing, fatal_firmware},
      {"a firmware is old", kFirstRoce, kNothing, old_firmware},
      {"a port of this host is down", kFirstRoce, kNothing, own_port_down},
      {"a port of this host is not active", kFirstRoce, kNothing, own_port_inactive},
      {"an Ethernet link is slow", kFirstRoce, kNothing, slow_ethernet},
      {"PCIe runs at x4", kFirstRoce, kNothing, narrow_pcie},
      {"PCIe has errors", kFirstRoce, kNothing, noisy_pcie},
      {"ACS is on", kFirstRoce, kNothing, acs_on},
      {"two ports share a subnet", kFirstRoce, kNothing, one_subnet},
      {"a bond's member is down", kBond, kNothing, member_down},
      {"a bond's member is noisy", kBond, kNothing, noisy_member},
      {"a bond's members differ in MTU", kBond, kNothing, members_differ_in_mtu},
      {"PFC is off", kFirstRoce, kNothing, pfc_off},
      {"ECN is off", kFirstRoce, kNothing, ecn_off},
      {"RDMA CM takes RoCE v1", kFirstRoce, kNothing, roce_v1},
      {"an address is at another GID index", kFirstRoce, kNothing, shifted_gid},
      {"IPoIB has no carrier", kOwnCable, kNothing, no_ipoib},
      {"a switch takes only small frames", kFirstRoce, kNothing, small_frames_at_switch},
      {"RoCE loses packets", kFirstRoce, kNothing, lossy_roce},
      {"an adapter keeps pausing its switch", kFirstRoce, kNothing, pause_storm},
  });
  return kFaults;
}

}  // namespace ibx::simulation
