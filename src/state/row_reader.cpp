#include <future>
#include <set>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/rows.h"
#include "infiniband_exporter/state/stored_fields.h"

namespace ibx::state {
namespace {

constexpr Time kLongAgo(-kLongestDuration);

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

}  // namespace ibx::state
