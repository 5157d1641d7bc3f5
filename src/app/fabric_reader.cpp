#include "infiniband_exporter/app/fabric_reader.h"

#include "infiniband_exporter/sources/discovery/topology_scanner.h"

namespace ibx::app {
namespace {

// A sweep can confirm a remembered topology if that is fresh and whole, and each switch has link-down counters to
// compare with.
bool can_resume(const state::World& remembered, Time oldest) {
  if (!remembered.watch.resumes || !remembered.topology || remembered.topology->started_at <= oldest) return false;
  const Topology& topology = *remembered.topology;
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    const Device& device = topology.devices[index];
    const bool is_swept = device.is_switch() && remembered.watch.shard.owns(device);
    for (const Port& port : device.ports) {
      const state::PortRecord* record = remembered.find_port(index, port.number);
      const bool has_baseline = record != nullptr && record->link_downs();
      if (has_link(port.state) && (!port.has_peer() || (is_swept && !has_baseline))) return false;
    }
  }
  return true;
}

sources::ChangeWatch watch_since(const state::World& remembered) {
  sources::ChangeWatch watch;
  for (const auto& record : remembered.devices) {
    if (!record) continue;
    std::vector<sources::LastSeen> ports;
    ports.reserve(record->ports.size());
    for (const state::PortRecord& port : record->ports) ports.push_back({port.number, {}, port.link_downs()});
    watch.recall(record->guid, std::move(ports));
  }
  return watch;
}

sources::Discovery::Setup setup_of(const Config& config, const Seams& seams, const analysis::Tracker& tracker,
                                   const sources::Backend& backend, sources::Discovery::Publish publish) {
  sources::Discovery::Setup setup{.discover = backend.discover,
                                  .ttl = config.discovery_ttl,
                                  .publish = std::move(publish),
                                  .has_thread = !seams.is_stepped};
  if (backend.service) {
    setup.update = [&tracker, updater = sources::TopologyUpdater(backend.service, seams.clock)](
                       const std::set<PortId>& ports, const Cancelled& cancelled) mutable {
      const std::shared_ptr<const Topology> known = tracker.latest().world->topology;
      return updater.update(*known, ports, cancelled);
    };
  }
  if (backend.service && config.mode == Mode::daemon) {
    setup.scan = [&tracker, scan = sources::TopologyScanner(backend.service)](const Cancelled& cancelled) mutable {
      const std::shared_ptr<const Topology> known = tracker.latest().world->topology;
      return scan.walk(*known, cancelled);
    };
  }
  const auto world = tracker.latest().world;
  if (backend.adopt_port && can_resume(*world, seams.clock.now() - config.discovery_ttl) &&
      backend.adopt_port(world->topology->local_port))
    setup.stored = world->topology;
  return setup;
}

}  // namespace

FabricReader::FabricReader(const Config& config, const Seams& seams, const analysis::Tracker& tracker,
                           sources::Backend backend, sources::Discovery::Publish publish)
    : shard_(config.shard),
      tracker_(tracker),
      discovery_(setup_of(config, seams, tracker, backend, std::move(publish)), seams.clock),
      sweeper_(
          std::move(backend.poller), seams.clock, [this](const Changes& changes) { discovery_.refresh(changes); },
          watch_since(*tracker.latest().world)) {}

// The first sweep after a restart is also the check of the stored topology. Null if a discovery must come first.
std::shared_ptr<const FabricReading> FabricReader::resume(sources::SweepRequest request) {
  FabricReading& start = request.start;
  start.topology = discovery_.unconfirmed();
  if (!start.topology || !start.agenda.switches.has(Group::base)) return nullptr;
  start.departures = tracker_.latest().world->departures;
  start.agenda = start.agenda.fitted_to(*start.topology);
  const bool may_give_way = request.priority == mad::Priority::background;
  auto reading = sweeper_.read(std::move(request));
  if (!reading->finished && may_give_way) return reading;  // The scrape that took its place does the check.
  if (!reading->finished || reading->shows_change || reading->error) return nullptr;
  discovery_.confirm();
  return reading;
}

std::shared_ptr<const FabricReading> FabricReader::supplement(const FabricReading& first, const SweepAgenda& agenda) {
  FabricReading start;
  start.topology = first.topology;
  start.departures = first.departures;
  start.topology_is_new = first.topology_is_new;
  start.agenda = agenda;
  start.shard = shard_;
  return sweeper_.read({std::move(start), Steady::now() + kLongestDuration, mad::Priority::scrape, {}});
}

std::shared_ptr<const FabricReading> FabricReader::read(const SweepAgenda& agenda, Time deadline,
                                                        mad::Priority priority, const Cancelled& cancelled) {
  using Wait = sources::Discovery::Wait;
  FabricReading start;
  start.agenda = agenda;
  start.shard = shard_;
  if (auto resumed = resume({start, deadline, priority, cancelled})) return resumed;
  const bool keeps_topology = agenda.is_supplement() && tracker_.latest().world->fabric_is_current();
  const Wait wait = keeps_topology ? Wait::needless : discovery_.await(deadline, cancelled);
  start.topology_is_new = wait == Wait::done;
  auto world = tracker_.latest().world;
  start.discovery = world->discovery;
  if (!world->topology_is_remembered) {
    start.topology = world->topology;
    start.departures = world->departures;
  }
  world.reset();  // The sweep takes long, and the world is large.
  if (start.topology) start.agenda = agenda.fitted_to(*start.topology);
  if (wait == Wait::still_running) start.discovery.error = Error{"discovery is still running", Error::Cause::timed_out};
  return sweeper_.read({std::move(start), deadline, priority, cancelled});
}

}  // namespace ibx::app
