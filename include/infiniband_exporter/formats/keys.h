#pragma once

#include <map>
#include <optional>
#include <string>

#include "infiniband_exporter/model/topology.h"

namespace ibx::formats {

// A file of management keys: one number for all ports, or lines of `GUID KEY`, as in OpenSM's guid2mkey and guid2vskey.
struct Keys {
  // No message repeats what the file holds.
  static Result<Keys> parse(std::string_view text);
  static Result<Keys> load(const std::string& path);  // No path: no keys.

  std::uint64_t key_of(Guid port) const;  // 0 for a port that is not listed.
  std::optional<std::uint64_t> common_key() const;

  std::uint64_t for_all = 0;
  std::map<Guid, std::uint64_t> by_port{};
};

// OpenSM's `neighbors`, with lines of `GUID:PORT GUID:PORT`. Gives the GUID at the far end of each port.
Result<std::map<PortId, Guid>> parse_neighbors(std::string_view text);

}  // namespace ibx::formats
