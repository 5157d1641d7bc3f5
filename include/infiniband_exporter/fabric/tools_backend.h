#pragma once

#include <map>
#include <string>

#include "infiniband_exporter/fabric/backend.h"

namespace ibx::fabric {

struct ToolOptions {
  bool sudo = false;
  std::string ibnetdiscover = "ibnetdiscover";
  std::string perfquery = "perfquery";
  bool needs_node_guids = false;  // For a name map. `ibnetdiscover --ports` has port GUIDs only.
};

// Runs ibnetdiscover and perfquery, for a user who may run those under sudo but may not open umad. It reads the
// base counters and rcv-err-details. The commands are those that sudoers/infiniband_exporter allows.
Backend make_tools_backend(const BackendOptions& options, const ToolOptions& tools);

struct PerfqueryOutput {
  std::optional<std::uint32_t> capability_mask;
  std::map<std::uint8_t, std::map<std::string, std::uint64_t, std::less<>>> ports;  // Fields by name.
  bool damaged = false;
};

PerfqueryOutput parse_perfquery(std::string_view text);

}  // namespace ibx::fabric
