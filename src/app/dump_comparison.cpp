// Gives two dumps to one tracker, as if it had read the fabric twice.
#include <future>

#include "infiniband_exporter/analysis/timeline/differences.h"
#include "infiniband_exporter/app/dump.h"
#include "infiniband_exporter/app/observer.h"
#include "infiniband_exporter/formats/dump.h"

namespace ibx::app {
namespace {

// Returns the time between the two. Only dates that they carry can show a wrong order, since a copy has a new file
// time.
Result<Duration> time_between(const FabricDump& older, const FabricDump& newer) {
  const std::vector<Device>& devices = older.topology.devices;
  const std::size_t shared = std::ranges::count_if(
      devices, [&](const Device& device) { return newer.topology.find(device.guid).has_value(); });
  if (4 * shared < std::min(devices.size(), newer.topology.devices.size()))
    return fail("these are dumps of two different fabrics: they share {} of {} and {} devices", shared, devices.size(),
                newer.topology.devices.size());
  const Duration gap = newer.info.taken_at - older.info.taken_at;
  if (gap < Duration::zero() && older.info.is_dated && newer.info.is_dated)
    return fail("the dumps are in the wrong order: the first is of {}, and the second of {}",
                format_local(older.info.taken_at), format_local(newer.info.taken_at));
  return std::max<Duration>(gap, 1s);
}

state::Watch watch_between(const Config& config, const DumpInfo& older, Duration gap) {
  state::Watch watch = watch_for(config);
  watch.reads_again = true;
  watch.window = std::max(watch.window, std::min<Duration>(gap, 1h));
  DumpInfo& info = watch.dump.emplace(config.dump->info);
  if (info.damage.empty() && !older.damage.empty()) info.damage = "in the older one, " + older.damage;
  if (info.omissions.empty() && !older.omissions.empty()) info.omissions = "for the older dump, " + older.omissions;
  if (info.omissions.empty() && info.has_counters && !older.has_counters)
    info.omissions = "the older dump has no counters";
  return watch;
}

// As a discovery, a sweep and the background sources would have. A dump's own first reading of the counters is used
// if it lies within `since`.
void take_dump(const FabricDump& dump, const state::Watch& watch, Time now, Duration since, state::Store& store) {
  Topology topology = dump.topology;
  topology.started_at = topology.discovered_at = topology.updated_at = now;
  store.take(std::move(topology), {});
  FabricReading sweep;
  sweep.topology = {std::shared_ptr<void>(), &dump.topology};  // The store does not keep it.
  sweep.topology_is_new = sweep.finished = true;
  sweep.time = now;
  sweep.subnet_managers = dump.managers.value_or(SubnetManagers());
  sweep.subnet_managers.time = now;
  for (DeviceIndex index = 0; index < dump.counters.size() && dump.info.has_counters; ++index) {
    const SweepAgenda& agenda = watch.parts.agenda;
    DeviceReading reading =
        reading_in(dump, index, dump.topology.devices[index].is_switch() ? agenda.switches : agenda.hcas);
    reading.time = now;
    if (reading.earlier && 2 * reading.earlier->time.time_since_epoch() >= since) reading.earlier.reset();
    sweep.devices.push_back(std::make_shared<const DeviceReading>(std::move(reading)));
  }
  store.take(sweep);
  take_readings(dump, watch.interests, now, store);
}

}  // namespace

Result<DumpComparison> compare_dumps(const std::string& older_path, Config config) {
  auto loading = std::async(std::launch::async, formats::load_dump, older_path);
  const auto loaded = load_dump_into(config);
  auto older = loading.get();
  if (!older) return fail("dump: {}", older.error().message);
  if (!loaded) return fail(loaded.error());
  const FabricDump& newer = *config.dump;
  const auto gap = time_between(*older, newer);
  if (!gap) return fail(gap.error());
  const auto files = load_files(config);
  if (!files) return fail(files.error());

  DumpComparison comparison{older->info, newer.info};
  const state::Watch watch = watch_between(config, older->info, *gap);
  DumpClock clock(newer.info.taken_at - std::chrono::duration_cast<WallTime::duration>(*gap));
  std::vector<Event> events;
  analysis::Tracker tracker(watch, config.findings, clock,
                            [&](const state::Memory& /*memory*/, const std::vector<Event>& latest,
                                const std::vector<state::LinkNote>& /*notes*/) { events = latest; });
  const analysis::Snapshot before = tracker.update([&](state::Store& store) {
    store.use(*files);
    take_dump(std::exchange(*older, {}), watch, clock.now(), {}, store);
  });
  clock.advance(*gap);
  comparison.after = tracker.update([&](state::Store& store) { take_dump(newer, watch, clock.now(), *gap, store); });
  comparison.changes = analysis::differences(*before.world, *comparison.after.world, std::move(events));
  return comparison;
}

}  // namespace ibx::app
