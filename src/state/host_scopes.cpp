#include "infiniband_exporter/state/host_scopes.h"

#include "infiniband_exporter/state/rows.h"

namespace ibx::state {
namespace {

constexpr const char* kFirstHostScope = "host";
constexpr const char* kHostNameKey = "host-name";

bool is_assigned(const std::string& guid) { return guid.find_first_not_of("0:") != std::string::npos; }

// Virtual functions are left out, since they get new GUIDs whenever they are handed out.
std::set<std::string> stored_node_guids(Database& database, const std::string& scope) {
  std::set<std::string> guids;
  const StoredMemory stored = read_memory(database, {.host = scope});
  for (const AdapterRecord& adapter : stored.memory.world->host->adapters) {
    const bool is_virtual = std::ranges::count(adapter.ports, host::Role::virtual_port, &LocalPortRecord::role) > 0;
    if (!is_virtual && is_assigned(adapter.node_guid)) guids.insert(adapter.node_guid);
  }
  return guids;
}

}  // namespace

std::string choose_host_scope(Database& database, const HostChoice& host) {
  std::vector<std::string> scopes = database.scopes();
  std::erase_if(scopes, std::not_fn(is_host_scope));
  if (scopes.empty()) return kFirstHostScope;

  std::set<std::string> present = host.node_guids();
  std::erase_if(present, std::not_fn(is_assigned));
  std::string by_name;
  for (const std::string& scope : scopes) {
    const std::set<std::string> stored = stored_node_guids(database, scope);
    if (std::ranges::any_of(present, [&](const std::string& guid) { return stored.contains(guid); })) return scope;
    // A host's only adapter may have been replaced. If several are all others, it is a clone that kept the name.
    const bool is_clone = stored.size() > 1 && !present.empty();
    const bool has_our_name = database.rows(scope, kHostNameKey)[kHostNameKey].value_or(host.name) == host.name;
    if (has_our_name && !is_clone && by_name.empty()) by_name = scope;
  }
  if (!by_name.empty()) return by_name;
  const std::string identity = host.name + (present.empty() ? "" : *present.begin());
  return fmt::format("{}-{:016x}", kFirstHostScope, std::hash<std::string>()(identity));
}

void name_host_scope(Database& database, const std::string& scope, const HostChoice& host) {
  database.put(scope, kHostNameKey, host.name);
}

}  // namespace ibx::state
