#include "infiniband_exporter/app/dump.h"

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
      DeviceReading reading = dump_->counters.at(job.device);
      reading.groups = job.groups;
      CounterSet wanted = counters_of(Group::fec);  // It is judged wherever it is known.
      for (const Group group : kGroups) wanted |= job.groups.has(group) ? counters_of(group) : 0;
      for (PortReading& port : reading.ports)
        std::tie(port.present, port.saturated) = std::pair(port.present & wanted, port.saturated & wanted);
      reading.status(Group::base).error = reading.contact != Contact::answered;
      sink.publish(job.device, std::move(reading));
    }
    return {};
  }

 private:
  std::shared_ptr<const FabricDump> dump_;
};

// What a fabric's registers would tell comes with the first topology, so that no verdict is without it.
class DumpSource final : public Source {
 public:
  explicit DumpSource(const Wiring& wiring) : wiring_(wiring) {}

  Duration read(const Cancelled& /*cancelled*/) override { return 24h; }

  analysis::Tracker::Change accompany(const Topology& /*topology*/,
                                      const std::function<state::PortIds()>& /*ports*/) override {
    if (has_given_.test_and_set()) return {};
    return [this](state::Store& store) {
      std::vector<RegisterReading> readings = wiring_.config.dump->registers;
      for (RegisterReading& reading : readings) reading.hardware.time = reading.status.time = wiring_.seams.clock.now();
      store.take(std::move(readings));
      store.take(wiring_.config.dump->inventory);
    };
  }

 private:
  const Wiring& wiring_;
  std::atomic_flag has_given_;
};

}  // namespace

Result<> load_dump_into(Config& config) {
  auto dump = formats::load_dump(config.dump_path);
  if (!dump) return fail("dump: {}", dump.error().message);
  config.dump = std::make_shared<const FabricDump>(std::move(*dump));
  auto& enabled = config.collectors.enabled;
  if (!config.dump->managers) enabled.erase("sm");
  enabled.erase("routing");
  enabled.erase("partitions");
  if (std::ranges::any_of(*config.dump->inventory, [](const auto& entry) { return entry.second.p_keys.has_value(); }))
    enabled.insert("partitions");
  for (const Survey survey : kSurveys) {
    const std::string name(to_string(survey));
    const bool is_there = std::ranges::count(config.dump->registers, survey, &RegisterReading::survey) > 0;
    enabled.erase(name);
    if (is_there) enabled.insert(name);
    config.surveys.agenda.interval(survey) = is_there ? std::optional<Duration>(1h) : std::nullopt;
  }
  return {};
}

sources::Backend make_dump_backend(const Config& config) {
  return {[dump = config.dump](const Cancelled& /*cancelled*/) { return dump->topology; },
          std::make_unique<DumpPoller>(config.dump)};
}

std::unique_ptr<Source> make_dump_source(const Wiring& wiring) {
  return wiring.config.dump ? std::make_unique<DumpSource>(wiring) : nullptr;
}

}  // namespace ibx::app
