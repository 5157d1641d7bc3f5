#include "infiniband_exporter/state/rows.h"

#include <future>
#include <set>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/encoding.h"

namespace ibx {

inline auto fields(BitCounts& counts) {
  auto& [received, corrected, effective_errors, symbol_errors, retransmitted, barely_corrected, rejected] = counts;
  return std::tie(received, corrected, effective_errors, symbol_errors, retransmitted, barely_corrected, rejected);
}

}  // namespace ibx

namespace ibx::host {

inline auto fields(Neighbor& neighbor) {
  auto& [name, port, largest_frame, pfc, local_description] = neighbor;
  return std::tie(name, port, largest_frame, pfc, local_description);
}

}  // namespace ibx::host

namespace ibx::state {

// The rules of formats/encoding.h apply. What a list leaves out holds only within one process.
inline auto fields(Trend::Step& step) {
  auto& [slot, from, to, amount] = step;
  return std::tie(slot, from, to, amount);
}

inline auto fields(Trend& trend) {
  auto& [values, present, compared, since, read_at, steps, was_restarted] = trend;
  return std::tie(values, present, compared, since, read_at, steps, was_restarted);
}

inline auto fields(NamedTrend& named) {
  auto& [names, trend] = named;
  return std::tie(names, trend);
}

inline auto fields(PortRecord& port) {
  auto& [number, saturated, trend, was_down, state, state_fits_counters, state_at, marks, downs_before_us,
         errors_before_us] = port;
  return std::tie(number, saturated, trend, was_down, downs_before_us, errors_before_us);
}

inline auto fields(DeviceRecord& record) {
  auto& [guid, ports, revision, asked_at, contact, silence, withholds_counters, failure, tick, unchanged_ports] =
      record;
  return std::tie(guid, ports);
}

inline auto fields(PhyRecord::Burst& burst) {
  auto& [from_bits, to_bits, symbol_errors, effective_errors] = burst;
  return std::tie(from_bits, to_bits, symbol_errors, effective_errors);
}

inline auto fields(PhyRecord& phy) { return std::tie(phy.number, phy.baseline, phy.rise, phy.bursts); }
inline auto fields(LightTrend& trend) {
  auto& [days, today_began, todays_sum, todays_readings, todays_peak, yesterdays_peak, db_lost_a_day, days_left,
         was_cleaned] = trend;
  return std::tie(days, today_began, todays_sum, todays_readings, todays_peak, yesterdays_peak, db_lost_a_day,
                  days_left, was_cleaned);
}

inline auto fields(ModuleRecord& module) {
  return std::tie(module.number, module.last_serial_number, module.type, module.vendor, module.part_number,
                  module.meters, module.light);
}

inline auto fields(PhysicalRecord& record) {
  auto& [guid, phy, modules, down_reasons, statuses, revision, firmware, serial_number] = record;
  return std::tie(guid, phy, modules, firmware, serial_number);
}

inline auto fields(LocalCableRecord& cable) {
  auto& [physical, neighbor, neighbor_known_at, neighbor_is_current, failures] = cable;
  return std::tie(physical, neighbor, neighbor_known_at);
}

inline auto fields(LocalPortRecord& port) {
  auto& [number, link, driver, ethernet, active_at, wires, role, is_vital, has_carried_rdma, best_bytes_per_second,
         best_at, best_has_expired, cables, guid, is_retired, never_came_up] = port;
  return std::tie(number, link, driver, ethernet, active_at, wires, role, is_vital, has_carried_rdma,
                  best_bytes_per_second, best_at, cables, guid, is_retired);
}

inline auto fields(AdapterHealth::Logged& logged) {
  auto& [count, sequence, time, text, time_before, is_forgotten] = logged;
  return std::tie(count, sequence, time, text, time_before, is_forgotten);
}

inline auto fields(AdapterHealth::Reporter& reporter) {
  auto& [errors, is_in_error, rose_at] = reporter;
  return std::tie(errors, is_in_error, rose_at);
}

inline auto fields(AdapterHealth& health) {
  auto& [boot_id, logged, reporters, pcie] = health;
  return std::tie(boot_id, logged, reporters, pcie);
}

inline auto fields(AdapterRecord& adapter) {
  auto& [name, ports, seen_at, device, pci_address, node_guid, has_verbs, is_missing, health, driver] = adapter;
  return std::tie(name, ports, seen_at, pci_address, node_guid, health, driver);
}

inline auto fields(MemberPort& port) {
  auto& [place, is_ethernet, is_up, rate, gids, serial_number, part_number, vendor, type, meters, weakest_watts, errors,
         traffic] = port;
  return std::tie(place, is_ethernet, is_up, rate, gids, serial_number, part_number, vendor, type, meters);
}

struct StoredMember {
  std::string url;
  std::string name;
  std::vector<MemberPort> ports;
  std::vector<Finding> findings;
};

inline auto fields(StoredMember& member) {
  auto& [url, name, ports, findings] = member;
  return std::tie(url, name, ports, findings);
}

inline auto fields(DownCount& drop) {
  auto& [from, to, count, discounted, was_long] = drop;
  return std::tie(from, to, count, discounted, was_long);
}

inline auto fields(LinkHistory& link) {
  auto& [down_since, rate, awaits_count, unreported_downs, unreported_since, unreported_until, downs_by_hour, drops,
         peer] = link;
  return std::tie(down_since, rate, awaits_count, unreported_downs, unreported_since, unreported_until, downs_by_hour,
                  drops, peer);
}

inline auto fields(History& history) {
  auto& [links, masters, applied_forgets] = history;
  return std::tie(links, masters, applied_forgets);
}

namespace {

constexpr Time kLongAgo(-kLongestDuration);
constexpr std::string_view kDevicePrefix = "device/";
constexpr std::string_view kPhysicalPrefix = "physical/";

std::string key_of(Guid guid) { return std::string(kDevicePrefix) + format_guid(guid); }

// Formats 1 and 2 have the history under the second key, with its times in milliseconds.
constexpr const char* kHistoryKey = "link-history";
constexpr const char* kOldHistoryKey = "history";

// Decodes the rows of one scope, and lists those that it cannot.
class RowReader {
 public:
  RowReader(Database& database, const std::string& scope, const std::string& only_key = "")
      : rows(database.rows(scope, only_key)), clock_(database.clock()) {}

  template <class Value>
  std::optional<Value> read(const std::string& key, Duration time_unit = 1ns) {
    const auto row = rows.find(key);
    if (row == rows.end()) return std::nullopt;
    if (row->second) {
      if (auto value = formats::decode<Value>(*row->second, clock_, time_unit)) return std::move(*value);
    }
    note_damage(key);
    return std::nullopt;
  }

  // For a row that every write leaves behind.
  void require(const std::string& key) {
    if (!rows.contains(key)) note_damage(key);
  }

  const Rows rows;
  std::set<std::string> damaged;

 private:
  void note_damage(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    damaged.insert(key);
  }

  const Clock& clock_;
  std::mutex mutex_;  // Two threads may read rows at once.
};

void recall_serial_numbers(PhysicalRecord& record) {
  for (ModuleRecord& module : record.modules) module.serial_number = module.last_serial_number;
}

void read_host(RowReader& reader, World& world) {
  auto adapters = reader.read<std::vector<AdapterRecord>>("adapters");
  if (!adapters) return;
  for (AdapterRecord& adapter : *adapters) {
    for (LocalPortRecord& port : adapter.ports) {
      for (auto& [name, cable] : port.cables) recall_serial_numbers(cable.physical);
    }
  }
  world.host = std::make_shared<const HostRecord>(HostRecord{std::move(*adapters)});
}

constexpr std::string_view kMemberPrefix = "member/";

// The rows whose keys begin with `prefix`.
template <class Record>
std::vector<Record> read_records(RowReader& reader, std::string_view prefix) {
  std::vector<Record> records;
  for (const auto& [key, value] : reader.rows) {
    if (auto record = key.starts_with(prefix) ? reader.read<Record>(key) : std::nullopt)
      records.push_back(std::move(*record));
  }
  return records;
}

void read_cluster(RowReader& reader, World& world) {
  Cluster cluster;
  for (auto& [url, name, ports, findings] : read_records<StoredMember>(reader, kMemberPrefix))
    cluster.members.push_back(
        {url, name, std::make_shared<const MemberReport>(MemberReport{std::move(ports), std::move(findings)})});
  cluster.index();
  if (!cluster.members.empty()) world.cluster = std::make_shared<const Cluster>(std::move(cluster));
}

void read_fabric(RowReader& reader, World& world) {
  // The counters take as long to decode as all the rest.
  auto counters = std::async(std::launch::async, [&] { return read_records<DeviceRecord>(reader, kDevicePrefix); });
  if (auto topology = reader.read<Topology>("topology")) {
    // Only a topology that fits the stored counters has its age, and can be resumed.
    std::tie(topology->started_at, topology->discovered_at) =
        reader.read<std::pair<Time, Time>>("discovered").value_or(std::pair(kLongAgo, kLongAgo));
    topology->updated_at = topology->started_at;
    world.devices.resize(topology->devices.size());
    world.topology = std::make_shared<const Topology>(std::move(*topology));
    world.topology_is_remembered = true;
    reader.require("departures");
  }
  if (reader.rows.contains("departures")) reader.require("topology");
  world.departures = std::make_shared<const Departures>(reader.read<Departures>("departures").value_or(Departures()));
  for (PhysicalRecord& physical : read_records<PhysicalRecord>(reader, kPhysicalPrefix)) {
    recall_serial_numbers(physical);
    const Guid guid = physical.guid;
    world.physical[guid] = std::make_shared<const PhysicalRecord>(std::move(physical));
  }
  for (DeviceRecord& record : counters.get()) {
    const auto index = world.topology ? world.topology->find(record.guid) : std::nullopt;
    (index ? world.devices[*index] : world.departed.emplace_back()) =
        std::make_shared<const DeviceRecord>(std::move(record));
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

StoredMemory read_memory(Database& database, const Scopes& scopes) {
  StoredMemory stored;
  World world;
  std::vector<Finding> findings;
  History history;
  for (const std::string* scope : {&scopes.fabric, &scopes.host}) {
    if (scope->empty()) continue;
    RowReader reader(database, *scope);
    if (!reader.rows.empty()) reader.require("findings");
    if (auto standing = reader.read<std::vector<Finding>>("findings"))
      std::ranges::move(*standing, std::back_inserter(findings));
    History part = (reader.rows.contains(kHistoryKey) ? reader.read<History>(kHistoryKey)
                                                      : reader.read<History>(kOldHistoryKey, 1ms))
                       .value_or(History());
    history.links.merge(part.links);
    std::ranges::move(part.applied_forgets, std::back_inserter(history.applied_forgets));
    if (scope == &scopes.fabric) {
      history.masters = std::move(part.masters);
      read_fabric(reader, world);
    } else {
      read_host(reader, world);
    }
    read_cluster(reader, world);
    for (const std::string& key : reader.damaged) stored.damaged_rows.emplace_back(*scope, key);
  }
  stored.memory = {std::make_shared<const World>(std::move(world)),
                   std::make_shared<const std::vector<Finding>>(std::move(findings)),
                   std::make_shared<const History>(std::move(history))};
  return stored;
}

std::vector<std::shared_ptr<const World>> read_worlds(Database& database) {
  std::vector<std::shared_ptr<const World>> worlds;
  for (const std::string& scope : database.scopes()) {
    RowReader reader(database, scope);
    const auto world = std::make_shared<World>();
    world->time = database.clock().now();
    read_fabric(reader, *world);
    read_host(reader, *world);
    read_cluster(reader, *world);
    worlds.push_back(world);
  }
  return worlds;
}

ScopeOutline read_outline(Database& database, const std::string& scope) {
  ScopeOutline outline;
  if (const auto topology = RowReader(database, scope, "topology").read<Topology>("topology")) {
    outline.local_port = topology->local_port;
    for (const Device& device : topology->devices) outline.devices.insert(device.guid);
  }
  for (std::string_view key : database.keys(scope)) {
    outline.is_of_this_format |= key == kHistoryKey;
    if (consume(key, kDevicePrefix)) outline.devices.insert(parse_hex(key).value_or(0));
  }
  return outline;
}

MemoryWriter::Standing MemoryWriter::standing_in(const Memory& memory) {
  Standing standing;
  for (const Finding& finding : *memory.findings)
    standing.emplace_back(finding.key(), finding.severity, finding.since, finding.serial_number);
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
                 (world.cluster && world.cluster->fingerprint != cluster_fingerprint_) ||
                 standing_in(memory) != standing_;
  for_each_record(world, [&](const DeviceRecord& record) { changed = changed || is_changed(record); });
  return changed || std::ranges::any_of(world.physical, [&](const auto& entry) { return is_changed(*entry.second); });
}

void MemoryWriter::write(Database& database, const Scopes& scopes, const Memory& memory, Extent extent) {
  const Clock& clock = database.clock();
  const World& world = *memory.world;
  const bool all = extent == Extent::checkpoint;
  Standing standing = standing_in(memory);
  for (const std::string* scope : {&scopes.fabric, &scopes.host}) {
    if (scope->empty()) continue;
    const bool is_host = scope == &scopes.host;
    if (all || standing != standing_) {
      std::vector<Finding> findings = *memory.findings;
      std::erase_if(findings, [&](const Finding& finding) { return &scopes.of(finding.place) != scope; });
      database.put(*scope, "findings", formats::encode(findings, clock));
    }
    if (memory.history != history_.lock()) {
      History history{memory.history->links, is_host ? std::nullopt : memory.history->masters,
                      memory.history->applied_forgets};
      std::erase_if(history.links, [&](const auto& entry) { return entry.first.device.empty() == is_host; });
      database.put(*scope, kHistoryKey, formats::encode(history, clock));
      database.erase(*scope, kOldHistoryKey);
    }
  }
  if (!scopes.fabric.empty()) write_fabric(database, scopes.fabric, world, extent);
  if (!scopes.host.empty() && (all || world.host->revision != host_revision_)) {
    database.put(scopes.host, "adapters", formats::encode(world.host->adapters, clock));
  }
  if (const std::string& scope = scopes.host.empty() ? scopes.fabric : scopes.host; !scope.empty())
    write_cluster(database, scope, world);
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

// Only a daemon's flags say that the site has no members any more.
void MemoryWriter::write_cluster(Database& database, const std::string& scope, const World& world) {
  const std::size_t fingerprint = world.cluster ? world.cluster->fingerprint : 0;
  if (std::exchange(cluster_fingerprint_, fingerprint) == fingerprint || (!world.cluster && !world.watch.is_daemon))
    return;
  std::map<std::string, std::size_t> written;
  for (const Member& member : world.cluster ? std::span(world.cluster->members) : std::span<const Member>()) {
    const std::string key = std::string(kMemberPrefix) + member.url;
    Cluster alone{{member}};
    alone.index();
    if ((written[key] = alone.fingerprint) == members_[key]) continue;
    database.put(scope, key,
                 formats::encode(StoredMember{member.url, member.name, member.report->ports, member.report->findings},
                                 database.clock()));
  }
  for (const std::string& key : database.keys(scope)) {
    if (key.starts_with(kMemberPrefix) && !written.contains(key)) database.erase(scope, key);
  }
  members_ = std::move(written);
}

void MemoryWriter::write_fabric(Database& database, const std::string& scope, const World& world, Extent extent) {
  const Clock& clock = database.clock();

  if (world.topology != topology_.lock()) database.put(scope, "topology", formats::encode(*world.topology, clock));
  const bool is_settled =
      !world.discovery.error && !world.topology->awaits_discovery && world.change_seen_at <= world.topology->updated_at;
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
    if (record->phy.empty() && record->modules.empty() && record->serial_number.empty()) continue;
    const std::string& key = *keys.insert(std::string(kPhysicalPrefix) + format_guid(guid)).first;
    if (is_changed(*record) || extent == Extent::checkpoint) database.put(scope, key, formats::encode(*record, clock));
  }
  for (const std::string& key : database.keys(scope)) {
    if ((key.starts_with(kDevicePrefix) || key.starts_with(kPhysicalPrefix)) && !keys.contains(key))
      database.erase(scope, key);
  }
}

}  // namespace ibx::state
