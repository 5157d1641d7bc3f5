#include <unistd.h>

#include <future>

#include "infiniband_exporter/analysis/timeline/differences.h"
#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/app/dump.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/formats/dump.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/phrases.h"

namespace ibx::app {
namespace {

struct DiffAnswer {
  answers::Dump old_dump{};
  answers::Dump new_dump{};
  std::vector<answers::Event> changes{};
  answers::Report report{};
};

void to_json(answers::Json& json, const DiffAnswer& answer) {
  json = {{"old", answer.old_dump}, {"new", answer.new_dump}};
  json.update(answers::Json(answer.report));
  json["changes"] = answer.changes;
}

// Returns the time between the two. Only the dates that they carry count, since a copy has a new file time.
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

Result<DiffAnswer> compare_dumps(Config config) {
  auto loading = std::async(std::launch::async, formats::load_dump, config.parameters.at("old"));
  const auto loaded = load_dump_into(config);
  auto older = loading.get();
  if (!older) return fail("dump: {}", older.error().message);
  if (!loaded) return fail(loaded.error());
  const FabricDump& newer = *config.dump;
  const auto gap = time_between(*older, newer);
  if (!gap) return fail(gap.error());
  const auto files = load_files(config);
  if (!files) return fail(files.error());

  DiffAnswer answer{answers::Dump::of(older->info), answers::Dump::of(newer.info)};
  const state::Watch watch = watch_between(config, older->info, *gap);
  DumpClock clock(newer.info.taken_at - std::chrono::duration_cast<WallTime::duration>(*gap));
  std::vector<Event> events;
  analysis::Tracker tracker(watch, config.findings, clock,
                            [&](const state::Memory& /*memory*/, const std::vector<Event>& latest,
                                const std::vector<state::LinkNote>& /*notes*/) { events = latest; });
  const auto before = tracker
                          .update([&](state::Store& store) {
                            store.use(*files);
                            take_dump(std::exchange(*older, {}), watch, clock.now(), {}, store);
                          })
                          .world;
  clock.advance(*gap);
  const analysis::Snapshot after =
      tracker.update([&](state::Store& store) { take_dump(newer, watch, clock.now(), *gap, store); });
  for (const Event& change : analysis::differences(*before, *after.world, std::move(events)))
    answer.changes.push_back(answers::Event::of(change));
  answer.report = analysis::answer_of(after, analysis::Judge(after).judge({}), clock.now(), {});
  return answer;
}

// Many devices that changed in the same way are one line.
std::string changes_as_text(const std::vector<answers::Event>& changes, bool lists_all) {
  using namespace event_type;
  constexpr std::size_t kMostListed = 8;
  static const std::map<std::string_view, std::string_view> together{{kDeviceRenamed, "were renamed"},
                                                                     {kFirmwareChanged, "run other firmware"},
                                                                     {kCounterReset, "have had counters reset"},
                                                                     {kDeviceAdded, "are new"}};
  std::map<std::string_view, std::vector<std::string_view>> by_type;
  for (const answers::Event& change : changes) by_type[change.type].push_back(change.summary);
  std::string text;
  for (const auto& [type, summaries] : by_type) {
    if (summaries.size() > kMostListed && together.contains(type) && !lists_all) {
      text += fmt::format("{:17}  {} devices {} (--verbose lists them), such as: {}\n", type, summaries.size(),
                          together.at(type), summaries.front());
      continue;
    }
    for (const std::string_view summary : summaries) text += fmt::format("{:17}  {}\n", type, summary);
  }
  return text;
}

std::string diff_as_text(const answers::Json& json, bool is_verbose) {
  const std::vector<answers::Event> changes = json.at("changes");
  answers::Report report = json;
  report.dump = json.at("new").get<answers::Dump>();
  return fmt::format("{} from {} to {}.\n{}\n{}",
                     changes.empty() ? "No change" : counted(changes.size(), "change", "changes"),
                     describe_dump(json.at("old")), describe_dump(json.at("new")), changes_as_text(changes, is_verbose),
                     report_as_text(report, {}, is_verbose));
}

Result<int> run_diff(const Config& config) {
  const auto answer = compare_dumps(config);
  if (!answer) return fail(answer.error());
  const answers::Json json = *answer;
  const bool is_verbose = !config.parameters.at("verbose").empty();
  const std::string text =
      config.format == Format::json ? answers::dump(json) + '\n' : diff_as_text(made_printable(json), is_verbose);
  return write_all(STDOUT_FILENO, text).map([&] { return static_cast<int>(answer->report.verdict.status); });
}

}  // namespace

Question diff_question() {
  const CommandSpec diff{.name = "diff",
                         .summary = "Say what has changed between two dumps; exit as check does",
                         .examples = "  infiniband_exporter diff yesterday/ibdiagnet2 today/ibdiagnet2\n",
                         .audience = kReading,
                         .operands = "OLD NEW",
                         .flags = {{"verbose", "", "List every change, and the checks that were skipped"}},
                         .formats = {Format::json},
                         .exits_with_status = true,
                         .asks_own_daemon = false,
                         .takes_dumps = true,
                         .common_flags = "fabric.expected-topology findings.ignore",
                         .run = run_diff};
  return {.commands = {diff}};
}

}  // namespace ibx::app
