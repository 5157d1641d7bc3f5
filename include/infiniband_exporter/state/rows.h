#pragma once

#include "infiniband_exporter/state/database.h"
#include "infiniband_exporter/state/memory.h"

// How a Memory becomes rows of the database, and back.
namespace ibx::state {

// The fabric and this host are stored apart, since different processes may watch them. Empty: not watched.
struct Scopes {
  std::string fabric{};
  std::string host{};

  // What the cluster's hosts report is kept with this host, since a head may have no fabric.
  const std::string& of(const Place& place) const {
    const bool is_of_a_member = !place.host().empty() || is_made_up(place.guid);
    return place.is_local() || (is_of_a_member && !host.empty()) ? host : fabric;
  }
};

struct StoredMemory {
  Memory memory{};
  std::vector<std::pair<std::string, std::string>> damaged_rows{};  // Scope and key. The memory has all the others.
};

StoredMemory read_memory(Database& database, const Scopes& scopes);

// The devices and cables of every scope, without their counters.
std::vector<std::shared_ptr<const World>> read_worlds(Database& database);

// What tells whose memory a scope of the database is.
struct ScopeOutline {
  std::optional<LocalPort> local_port{};  // None if its topology cannot be read.
  std::set<Guid> devices{};               // Vanished ones too.
  bool is_of_this_format = false;
};

ScopeOutline read_outline(Database& database, const std::string& scope);

// Remembers what it wrote, so that it writes only what has changed since.
class MemoryWriter {
 public:
  // A checkpoint also writes what changes with every reading: times, traffic and the wording of findings.
  enum class Extent : std::uint8_t { changes, checkpoint };

  bool has_changes(const Memory& memory) const;
  void write(Database& database, const Scopes& scopes, const Memory& memory, Extent extent);

 private:
  using Standing = std::vector<std::tuple<Finding::Key, Severity, WallTime, std::string>>;

  static Standing standing_in(const Memory& memory);
  bool is_changed(const DeviceRecord& record) const;
  bool is_changed(const PhysicalRecord& record) const;
  void write_fabric(Database& database, const std::string& scope, const World& world, Extent extent);

  void write_cluster(Database& database, const std::string& scope, const World& world);

  std::optional<std::size_t> cluster_fingerprint_;
  std::map<std::string, std::size_t> members_;  // Their fingerprints, by their rows' keys.
  std::weak_ptr<const Topology> topology_;
  std::weak_ptr<const Departures> departures_;
  std::weak_ptr<const History> history_;
  std::map<Guid, std::uint64_t> revisions_;
  std::map<Guid, std::uint64_t> physical_revisions_;
  std::uint64_t host_revision_ = 0;
  std::optional<Standing> standing_;
};

}  // namespace ibx::state
