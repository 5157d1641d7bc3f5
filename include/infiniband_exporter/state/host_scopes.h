#pragma once

#include <functional>
#include <set>

#include "infiniband_exporter/state/database.h"

namespace ibx::state {

// Which scope of a state directory remembers this host. Several hosts can share a directory, as through a cloned image.
struct HostChoice {
  std::string name{};
  std::function<std::set<std::string>()> node_guids{};  // Of the adapters that it has now.
};

// A host is known by its adapters, and failing that by its name. One that is not known gets a new scope.
std::string choose_host_scope(Database& database, const HostChoice& host);
void name_host_scope(Database& database, const std::string& scope, const HostChoice& host);

inline bool is_host_scope(std::string_view scope) { return scope.starts_with("host"); }

}  // namespace ibx::state
