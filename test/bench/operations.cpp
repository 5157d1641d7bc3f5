// `operations jobs|audit|diagnosis <TOPOLOGY` times one of these on it. `operations N` judges a plan of N cables.
#include <iostream>
#include <random>

#include "infiniband_exporter/analysis/layout/work_list.h"
#include "infiniband_exporter/analysis/tracker.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/formats/topology_text.h"
#include "rig/fake_fabric.h"

namespace ibx {
namespace {

void join_jobs() {
  Topology topology = formats::parse_topology(std::string(std::istreambuf_iterator<char>(std::cin), {})).topology;
  formats::NameMap{}.apply(topology);
  std::mt19937 chance(1);
  std::set<std::string> names;
  for (const Device& device : topology.devices) {
    if (!device.host_name().empty()) names.emplace(device.host_name());
  }
  const std::vector<std::string> hosts(names.begin(), names.end());
  std::vector<Job> jobs;
  for (std::size_t id = 0; id < 2000; ++id) {  // One in a hundred is large, and all are scattered.
    std::vector<std::string> nodes;
    std::ranges::sample(hosts, std::back_inserter(nodes), id % 100 == 0 ? 256 : 1 + chance() % 8, chance);
    jobs.push_back({std::to_string(id), "user", formats::fold_hostlist(nodes)});
  }
  std::vector<Edge> faulty;
  std::ranges::sample(edges_of(topology), std::back_inserter(faulty), 100, chance);
  state::World world;
  world.topology = std::make_shared<const Topology>(topology);
  world.devices.resize(topology.devices.size());
  const Time started = Steady::now();
  const analysis::JobMap map(jobs, world, nullptr);
  std::size_t touched = 0;
  for (const Edge& link : faulty) touched += map.jobs_at(place_of(link)).size();
  fmt::print("{{\"join_s\": {}, \"jobs_touched\": {}}}\n", to_seconds(Steady::now() - started), touched);
}

void time_audit() {
  Topology topology = formats::parse_topology(std::string(std::istreambuf_iterator<char>(std::cin), {})).topology;
  formats::NameMap{}.apply(topology);
  const Time started = Steady::now();
  const auto judged = std::ranges::count(analysis::find_rails(topology).is_judged, true);
  const std::size_t short_of_uplinks = analysis::find_uplinks(topology).shortfalls.size();
  fmt::print("{{\"rails_and_uplinks_s\": {}, \"adapters_judged\": {}, \"short_of_uplinks\": {}}}\n",
             to_seconds(Steady::now() - started), judged, short_of_uplinks);
}

// Of a fabric that has been read twice and is healthy, and of the same with no link taken for calm.
void time_diagnosis() {
  Topology topology = formats::parse_topology(std::string(std::istreambuf_iterator<char>(std::cin), {})).topology;
  const SweepAgenda agenda{.switches = {Group::base}};
  state::Store store({.parts = {.fabric = true, .agenda = agenda}}, system_clock());
  for (Device& device : topology.devices) {
    device.lid = &device - topology.devices.data() + 1;
    for (Port& port : device.ports) port.state = port.has_peer() ? PortState::active : PortState::down;
  }
  store.take(topology, {});
  for (int round = 0; round < 2; ++round) {
    FabricReading sweep;
    sweep.topology = store.publish()->topology;
    for (const Device& device : sweep.topology->devices) {
      DeviceReading reading{Steady::now(), agenda.switches, Contact::answered};
      for (const Port& port : device.ports) reading.ports.push_back({port.number, {}, counters_of(Group::base)});
      sweep.devices.push_back(device.is_switch() ? std::make_shared<DeviceReading>(reading) : nullptr);
    }
    store.take(sweep);
  }
  std::array<state::World, 2> worlds{*store.publish(), *store.publish()};
  for (auto& record : worlds[1].devices) {
    if (!record) continue;
    const auto changed = std::make_shared<state::DeviceRecord>(*record);
    changed->unchanged_ports.reset();
    record = changed;
  }
  const std::array<analysis::Report, 2> earlier{analysis::diagnose(worlds[0], {}), {}};
  std::array<Duration, 3> sums{};
  constexpr int kRounds = 50;
  for (int turn = 0; turn < 3 * kRounds; ++turn) {
    const Time started = Steady::now();
    analysis::diagnose(worlds.at(turn % 3 == 0 ? 0 : 1), {}, {}, earlier.at(turn % 3 < 2 ? 0 : 1));
    sums.at(turn % 3) += Steady::now() - started;
  }
  fmt::print("{{\"calm_ms\": {}, \"restless_ms\": {}, \"new_topology_ms\": {}}}\n", to_seconds(sums[0]) * 1e3 / kRounds,
             to_seconds(sums[1]) * 1e3 / kRounds, to_seconds(sums[2]) * 1e3 / kRounds);
}

// One cable in a hundred is planned to another port.
void judge_plan(unsigned cables) {
  const Topology topology = test::switch_chain(cables / 20, 42);
  std::string text = "from,from_port,to,to_port,label,speed\n";
  unsigned count = 0;
  for (const auto& [near, far] : edges_of(topology)) {
    ++count;
    text += fmt::format("{},Port {},{},{},C{},4x NDR\n", near.device->name, near.port->number,
                        count % 100 == 0 ? fmt::format("absent{}", count) : far.device->name, far.port->number, count);
  }
  const Time started = Steady::now();
  analysis::Tracker tracker({.parts = {.fabric = true}}, {}, system_clock());
  const analysis::Snapshot snapshot = tracker.update([&](state::Store& store) {
    store.use({{}, std::make_shared<const formats::CablingPlan>(formats::CablingPlan::parse(text, {}).value())});
    store.take(topology, {});
  });
  const std::size_t steps = analysis::work_list(*snapshot.world, *snapshot.report).size();
  // Not getrusage(), whose peak may be that of the parent process.
  const std::string status = read_file("/proc/self/status", kMebibyte).value();
  const int peak_kilobytes = std::stoi(status.substr(status.find_first_of("0123456789", status.find("VmHWM:"))));
  fmt::print("{{\"cables\": {}, \"seconds\": {}, \"peak_mb\": {}, \"findings\": {}, \"steps\": {}}}\n", count,
             to_seconds(Steady::now() - started), peak_kilobytes / 1024, snapshot.report->findings.size(), steps);
}

}  // namespace
}  // namespace ibx

int main(int argc, char** argv) {
  ibx::log::configure(ibx::log::Level::error, ibx::log::Format::logfmt);
  if (const auto cables = argc == 2 ? ibx::parse_decimal(argv[1]) : std::nullopt) {
    ibx::judge_plan(*cables);
  } else if (argc == 2 && std::string_view(argv[1]) == "audit") {
    ibx::time_audit();
  } else if (argc == 2 && std::string_view(argv[1]) == "diagnosis") {
    ibx::time_diagnosis();
  } else {
    ibx::join_jobs();
  }
}
