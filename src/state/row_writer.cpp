#include <set>

#include "infiniband_exporter/state/rows.h"
#include "infiniband_exporter/state/stored_fields.h"

namespace ibx::state {
namespace {

std::string key_of(Guid guid) { return std::string(kDevicePrefix) + format_guid(guid); }

template <class Visit>
void for_each_record(const World& world, Visit visit) {
  for (const auto* list : {&world.devices, &world.departed}) {
    for (const auto& record : *list) {
      if (record) visit(*record);
    }
  }
}

}  // namespace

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
  for (const Member& member : world.members()) {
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
