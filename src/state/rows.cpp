#include "infiniband_exporter/state/rows.h"

#include <set>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/encoding.h"

namespace ibx {

inline auto fields(BitCounts& counts) {
  auto& [received, corrected, effective_errors, symbol_errors, retransmitted, barely_corrected] = counts;
  return std::tie(received, corrected, effective_errors, symbol_errors, retransmitted, barely_corrected);
}

}  // namespace ibx

namespace ibx::state {

// The rules of formats/encoding.h apply. What a list leaves out holds only within one process.
inline auto fields(Trend::Step& step) {
  auto& [slot, from, to, amount] = step;
  return std::tie(slot, from, to, amount);
}

inline auto fields(Trend& trend) {
  auto& [values, present, compared, since, read_at, steps] = trend;
  return std::tie(values, present, compared, since, read_at, steps);
}

inline auto fields(NamedTrend& named) {
  auto& [names, trend] = named;
  return std::tie(names, trend);
}

inline auto fields(PortRecord& port) {
  auto& [number, saturated, trend, was_down, state, state_fits_counters, state_at, marks] = port;
  return std::tie(number, saturated, trend, was_down);
}

inline auto fields(DeviceRecord& record) {
  auto& [guid, ports, revision, asked_at, contact, silence, withholds_counters, failure] = record;
  return std::tie(guid, ports);
}

inline auto fields(PhyRecord& phy) { return std::tie(phy.number, phy.baseline, phy.rise); }
inline auto fields(ModuleRecord& module) { return std::tie(module.number, module.last_serial_number); }

inline auto fields(PhysicalRecord& record) {
  auto& [guid, phy, modules, falls, statuses, revision] = record;
  return std::tie(guid, phy, modules);
}

inline auto fields(LocalPortRecord& port) {
  auto& [number, link, driver, ethernet, active_at, wires, role, is_vital, has_carried_rdma, best_bytes_per_second,
         best_at] = port;
  return std::tie(number, link, driver, ethernet, active_at, wires, role, is_vital, has_carried_rdma,
                  best_bytes_per_second, best_at);
}

inline auto fields(AdapterRecord& adapter) {
  auto& [name, ports, seen_at, device, pci_address, node_guid, has_verbs, is_missing] = adapter;
  return std::tie(name, ports, seen_at, pci_address, node_guid);
}

inline auto fields(LinkHistory& link) {
  auto& [down_since, rate, awaits_count, untold_downs, untold_since, untold_until, downs_by_hour] = link;
  return std::tie(down_since, rate, awaits_count, untold_downs, untold_since, untold_until, downs_by_hour);
}

inline auto fields(History& history) {
  auto& [links, masters] = history;
  return std::tie(links, masters);
}

namespace {

constexpr Time kLongAgo(-kLongestDuration);
constexpr std::string_view kDevicePrefix = "device/";
constexpr std::string_view kPhysicalPrefix = "physical/";

std::string key_of(Guid guid) { return std::string(kDevicePrefix) + format_guid(guid); }

// A row that is not there is an empty value.
template <class Value>
Value value_in(const Rows& rows, const std::string& key, const Clock& clock) {
  const auto row = rows.find(key);
  auto value = row != rows.end() ? formats::decode<Value>(row->second, clock) : Value{};
  if (!value) throw Database::Damaged(fmt::format("the value of {} cannot be read: {}", key, value.error().message));
  return std::move(*value);
}

void read_fabric(const Rows& rows, const Clock& clock, World& world) {
  if (!rows.contains("topology")) return;
  auto topology = std::make_shared<Topology>(value_in<Topology>(rows, "topology", clock));
  // Only a topology that fits the stored counters has its age, and can be resumed.
  const auto times = value_in<std::optional<std::pair<Time, Time>>>(rows, "discovered", clock);
  std::tie(topology->started_at, topology->discovered_at) = times.value_or(std::pair(kLongAgo, kLongAgo));
  topology->updated_at = topology->started_at;
  world.topology = std::move(topology);
  world.topology_is_remembered = true;
  world.departures = std::make_shared<const Departures>(value_in<Departures>(rows, "departures", clock));
  world.devices.resize(world.topology->devices.size());
  for (const auto& [key, value] : rows) {
    if (key.starts_with(kPhysicalPrefix)) {
      const auto physical = std::make_shared<const PhysicalRecord>(value_in<PhysicalRecord>(rows, key, clock));
      world.physical[physical->guid] = physical;
    }
    if (!key.starts_with(kDevicePrefix)) continue;
    auto record = std::make_shared<const DeviceRecord>(value_in<DeviceRecord>(rows, key, clock));
    const auto index = world.topology->find(record->guid);
    (index ? world.devices[*index] : world.departed.emplace_back()) = std::move(record);
  }
}

template <class Visit>
void for_each_record(const World& world, Visit visit) {
  for (const auto* list : {&world.devices, &world.departed}) {
    for (const auto& record : *list) {
      if (record) visit(*record);
    }
  }
}

}  // namespace

Memory read_memory(Database& database, const Scopes& scopes, const Clock& clock) {
  World world;
  std::vector<Finding> findings;
  History history;
  for (const std::string* scope : {&scopes.fabric, &scopes.host}) {
    if (scope->empty()) continue;
    const Rows rows = database.rows(*scope);
    for (Finding& finding : value_in<std::vector<Finding>>(rows, "findings", clock))
      findings.push_back(std::move(finding));
    auto part = value_in<History>(rows, "history", clock);
    history.links.merge(part.links);
    if (scope == &scopes.fabric) {
      history.masters = std::move(part.masters);
      read_fabric(rows, clock, world);
    } else {
      world.host =
          std::make_shared<const HostRecord>(HostRecord{value_in<std::vector<AdapterRecord>>(rows, "adapters", clock)});
    }
  }
  return {std::make_shared<const World>(std::move(world)),
          std::make_shared<const std::vector<Finding>>(std::move(findings)),
          std::make_shared<const History>(std::move(history))};
}

MemoryWriter::Standing MemoryWriter::standing_in(const Memory& memory) {
  Standing standing;
  for (const Finding& finding : *memory.findings) standing.emplace_back(finding.key(), finding.severity, finding.since);
  return standing;
}

bool MemoryWriter::is_changed(const DeviceRecord& record) const {
  const auto written = revisions_.find(record.guid);
  return record.revision != (written != revisions_.end() ? written->second : 0);
}

bool MemoryWriter::is_changed(const PhysicalRecord& record) const {
  const auto written = physical_revisions_.find(record.guid);
  return record.revision != (written != physical_revisions_.end() ? written->second : 0);
}

bool MemoryWriter::has_changes(const Memory& memory) const {
  const World& world = *memory.world;
  bool changed = world.topology != topology_.lock() || world.departures != departures_.lock() ||
                 memory.history != history_.lock() || world.host->revision != host_revision_ ||
                 standing_in(memory) != standing_;
  for_each_record(world, [&](const DeviceRecord& record) { changed = changed || is_changed(record); });
  return changed || std::ranges::any_of(world.physical, [&](const auto& entry) { return is_changed(*entry.second); });
}

void MemoryWriter::write(Database& database, const Scopes& scopes, const Memory& memory, Extent extent,
                         const Clock& clock) {
  const World& world = *memory.world;
  const bool all = extent == Extent::checkpoint;
  Standing standing = standing_in(memory);
  for (const std::string* scope : {&scopes.fabric, &scopes.host}) {
    if (scope->empty()) continue;
    const bool is_host = scope == &scopes.host;
    if (all || standing != standing_) {
      std::vector<Finding> findings = *memory.findings;
      std::erase_if(findings, [&](const Finding& finding) { return finding.place.is_local() != is_host; });
      database.put(*scope, "findings", formats::encode(findings, clock));
    }
    if (memory.history != history_.lock()) {
      History history{memory.history->links, is_host ? std::nullopt : memory.history->masters};
      std::erase_if(history.links, [&](const auto& entry) { return entry.first.device.empty() == is_host; });
      database.put(*scope, "history", formats::encode(history, clock));
    }
  }
  if (!scopes.fabric.empty() && world.topology) write_fabric(database, scopes.fabric, world, extent, clock);
  if (!scopes.host.empty() && (all || world.host->revision != host_revision_)) {
    database.put(scopes.host, "adapters", formats::encode(world.host->adapters, clock));
  }
  topology_ = world.topology;
  departures_ = world.departures;
  history_ = memory.history;
  host_revision_ = world.host->revision;
  standing_ = std::move(standing);
  physical_revisions_.clear();
  for (const auto& [guid, record] : world.physical) physical_revisions_[guid] = record->revision;
  revisions_.clear();
  for_each_record(world, [&](const DeviceRecord& record) { revisions_[record.guid] = record.revision; });
}

void MemoryWriter::write_fabric(Database& database, const std::string& scope, const World& world, Extent extent,
                                const Clock& clock) {
  if (world.topology_is_remembered && !database.was_created()) return;
  if (world.topology != topology_.lock()) database.put(scope, "topology", formats::encode(*world.topology, clock));
  const bool is_settled = !world.topology_is_remembered && !world.discovery.error &&
                          !world.topology->awaits_discovery && world.change_seen_at <= world.topology->updated_at;
  if (!world.watch.resumes || !is_settled) {
    database.erase(scope, "discovered");
  } else if (extent == Extent::checkpoint) {
    database.put(scope, "discovered",
                 formats::encode(std::pair(world.topology->started_at, world.topology->discovered_at), clock));
  }
  if (world.departures != departures_.lock())
    database.put(scope, "departures", formats::encode(*world.departures, clock));
  std::set<std::string> keys;
  for_each_record(world, [&](const DeviceRecord& record) {
    const std::string& key = *keys.insert(key_of(record.guid)).first;
    if (is_changed(record) || (extent == Extent::checkpoint && record.asked_at))
      database.put(scope, key, formats::encode(record, clock));
  });
  for (const auto& [guid, record] : world.physical) {
    if (record->phy.empty() && record->modules.empty()) continue;
    const std::string& key = *keys.insert(std::string(kPhysicalPrefix) + format_guid(guid)).first;
    if (is_changed(*record) || extent == Extent::checkpoint) database.put(scope, key, formats::encode(*record, clock));
  }
  for (const std::string& key : database.keys(scope)) {
    if ((key.starts_with(kDevicePrefix) || key.starts_with(kPhysicalPrefix)) && !keys.contains(key))
      database.erase(scope, key);
  }
}

}  // namespace ibx::state
