#include "infiniband_exporter/app/dump.h"

#include "infiniband_exporter/analysis/layout/route_audit.h"
#include "infiniband_exporter/app/source.h"
#include "infiniband_exporter/formats/dump.h"

namespace ibx::app {
namespace {

// A sweep gets the counters as they were.
class DumpPoller final : public sources::Poller {
 public:
  explicit DumpPoller(std::shared_ptr<const FabricDump> dump) : dump_(std::move(dump)) {}

  Result<> poll(const Topology& /*topology*/, const sources::PollOrder& order, sources::SweepSink& sink) override {
    if (order.subnet_managers && dump_->managers) sink.publish(*dump_->managers);
    for (const sources::PollJob& job : order.jobs) {
      sink.publish(job.device, reading_in(*dump_, job.device, job.groups));
    }
    return {};
  }

 private:
  std::shared_ptr<const FabricDump> dump_;
};

// What a fabric's registers would report comes with the first topology, so that no verdict is without it.
class DumpSource final : public Source {
 public:
  explicit DumpSource(const Wiring& wiring) : wiring_(wiring) {}

  Duration read(const Cancelled& /*cancelled*/) override { return 24h; }

  analysis::Tracker::Change read_alongside(const Topology& /*topology*/,
                                           const std::function<state::PortIds()>& /*ports*/) override {
    if (has_given_.test_and_set()) return {};
    return [this](state::Store& store) {
      take_readings(*wiring_.config.dump, wiring_.config.interests, wiring_.seams.clock.now(), store);
    };
  }

 private:
  const Wiring& wiring_;
  std::atomic_flag has_given_;
};

std::unique_ptr<Source> make_dump_source(const Wiring& wiring) {
  return wiring.config.dump ? std::make_unique<DumpSource>(wiring) : nullptr;
}

}  // namespace

DeviceReading reading_in(const FabricDump& dump, DeviceIndex device, GroupSet groups) {
  DeviceReading reading = dump.counters.at(device);
  reading.groups = groups;
  CounterSet wanted = counters_of(Group::fec);  // It is judged wherever it is known.
  for (const Group group : kGroups) wanted |= groups.has(group) ? counters_of(group) : 0;
  for (PortReading& port : reading.ports) {
    port.present = port.present & wanted;
    port.saturated = port.saturated & wanted;
  }
  reading.status(Group::base).error = reading.contact != Contact::answered;
  return reading;
}

void take_readings(const FabricDump& dump, const Interests& interests, Time now, state::Store& store) {
  std::vector<RegisterReading> readings = dump.registers;
  std::erase_if(readings, [&](const RegisterReading& reading) { return !interests.reads(subject_of(reading.set)); });
  for (RegisterReading& reading : readings) reading.hardware.time = reading.status.time = now;
  store.take(std::move(readings));
  store.take(dump.inventory);
  if (dump.tables.empty() || !interests.reads(Subject::routes)) return;
  RouteReport routes =
      analysis::report_routes(dump.topology, analysis::audit_routes(dump.topology, dump.tables, dump.static_switches));
  for (RouteReport::Fault& loop : routes.credit_loops) loop.evidence += ", unless they use several service levels";
  routes.tables = dump.tables.size();
  routes.time = now;
  store.put(std::move(routes));
}

Result<> load_dump_into(Config& config) {
  auto dump = formats::load_dump(config.dump_path);
  if (!dump) return fail("dump: {}", dump.error().message);
  config.dump = std::make_shared<const FabricDump>(std::move(*dump));
  auto& enabled = config.collectors.enabled;
  if (!config.dump->managers) enabled.erase("sm");
  // Whatever the dump has is judged and exported, unless a flag says no.
  const auto settle = [&](Subject subject, bool is_there) {
    Interest& interest = config.interests[subject];
    if (interest != Interest::refused) interest = is_there ? Interest::asked : Interest::unsupported;
    const std::string name(collector_of(subject));
    enabled.erase(name);
    if (interest == Interest::asked) enabled.insert(name);
  };
  const auto has_keys = [](const auto& entry) { return entry.second.p_keys.has_value(); };
  settle(Subject::routes, !config.dump->tables.empty());
  settle(Subject::partitions, std::ranges::any_of(*config.dump->inventory, has_keys));
  for (const RegisterSet set : kRegisterSets) {
    settle(subject_of(set), std::ranges::count(config.dump->registers, set, &RegisterReading::set) > 0);
    config.register_sets.agenda.interval(set).reset();
    if (config.interests.reads(subject_of(set))) config.register_sets.agenda.interval(set) = 1h;
  }
  return {};
}

sources::Backend make_dump_backend(const Config& config) {
  return {[dump = config.dump](const Cancelled& /*cancelled*/) { return dump->topology; },
          std::make_unique<DumpPoller>(config.dump)};
}

SourceSpec dump_source() { return {"dump", make_dump_source}; }

}  // namespace ibx::app
