#pragma once

#include <string>

#include "infiniband_exporter/sources/counters/poller.h"
#include "infiniband_exporter/sources/discovery/discovery.h"

namespace ibx::sources {

struct ToolOptions {
  bool sudo = false;
  std::string ibnetdiscover = "ibnetdiscover";
  std::string perfquery = "perfquery";
  bool needs_node_guids = false;  // For a name map. `ibnetdiscover --ports` has port GUIDs only.
};

struct Backend {
  Discoverer discover;
  std::unique_ptr<Poller> poller;
  std::shared_ptr<mad::Service> service{};  // Null with the tools.
  // Whether a discovery would start from this port too. If so, it is the one that is kept.
  std::function<bool(const LocalPort&)> adopt_port{};
};

// Runs ibnetdiscover and perfquery, for a user who may run those under sudo but may not open umad. It reads the
// base counters and rcv-err-details. The commands are those that sudoers/infiniband_exporter allows.
Backend make_tools_backend(const BackendOptions& options, const ToolOptions& tools);

}  // namespace ibx::sources
