// `operations jobs <TOPOLOGY` joins 2,000 jobs and 100 findings. `operations N` judges a plan of N cables.
#include <sys/resource.h>

#include <iostream>
#include <random>

#include "infiniband_exporter/analysis/tracker.h"
#include "infiniband_exporter/analysis/work_list.h"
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
  std::vector<Link> faulty;
  std::ranges::sample(links_of(topology), std::back_inserter(faulty), 100, chance);
  state::World world;
  world.topology = std::make_shared<const Topology>(topology);
  world.devices.resize(topology.devices.size());
  const Time started = Steady::now();
  const analysis::JobMap map(jobs, world, nullptr);
  std::size_t touched = 0;
  for (const Link& link : faulty) touched += map.jobs_at(place_of(link)).size();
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

// One cable in a hundred is planned to another port.
void judge_plan(unsigned cables) {
  const Topology topology = test::switch_chain(cables / 20, 42);
  std::string text = "from,from_port,to,to_port,label,speed\n";
  unsigned count = 0;
  for (const auto& [near, far] : links_of(topology)) {
    ++count;
    text += fmt::format("{},Port {},{},{},C{},4x NDR\n", near.device->name, near.port->number,
                        count % 100 == 0 ? fmt::format("absent{}", count) : far.device->name, far.port->number, count);
  }
  const Time started = Steady::now();
  analysis::Tracker tracker({.parts = {.fabric = true}}, {}, system_clock());
  const analysis::Situation situation = tracker.update([&](state::Store& store) {
    store.use({{}, std::make_shared<const formats::CablingPlan>(formats::CablingPlan::parse(text, {}).value())});
    store.take(topology, {});
  });
  const std::size_t steps = analysis::work_list(*situation.world, *situation.report).size();
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  fmt::print("{{\"cables\": {}, \"seconds\": {}, \"peak_mb\": {}, \"findings\": {}, \"steps\": {}}}\n", count,
             to_seconds(Steady::now() - started), usage.ru_maxrss / 1024, situation.report->findings.size(), steps);
}

}  // namespace
}  // namespace ibx

int main(int argc, char** argv) {
  ibx::log::configure(ibx::log::Level::error, ibx::log::Format::logfmt);
  if (const auto cables = argc == 2 ? ibx::parse_decimal(argv[1]) : std::nullopt) {
    ibx::judge_plan(*cables);
  } else if (argc == 2 && std::string_view(argv[1]) == "audit") {
    ibx::time_audit();
  } else {
    ibx::join_jobs();
  }
}
