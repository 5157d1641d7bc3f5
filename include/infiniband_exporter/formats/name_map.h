#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/model/topology.h"

namespace ibx::formats {

// rdma-core's node name map: `GUID "name"` a line, keyed by node GUID. The first entry for a GUID wins.
struct NameMap {
  static constexpr std::size_t kLongestName = 1024;

  std::unordered_map<Guid, std::string> names;
  std::vector<std::size_t> bad_lines;  // Numbered from 1. They cost no other line.

  static NameMap parse(std::string_view text);

  // Logs one warning for the bad lines.
  static Result<NameMap> load(const std::string& path);

  // Sets every `name`.
  void apply(Identity& identity) const;
  void apply(Topology& topology) const;
};

}  // namespace ibx::formats
