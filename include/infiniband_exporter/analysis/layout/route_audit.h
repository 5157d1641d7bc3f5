#pragma once

#include <set>

#include "infiniband_exporter/model/routes.h"
#include "infiniband_exporter/model/trace.h"

namespace ibx::analysis {

// What the routes between hosts look like. Entries that no host's traffic uses are left out, since they give false
// loops.
struct RouteAudit {
  struct DeadEnd {
    DeviceIndex at = 0;
    std::uint8_t port = 0;
    Trace::Ending ending = Trace::Ending::no_route;
    DeviceIndex to = 0;
    Lid lid = 0;
  };
  // One link of a credit loop. The route from the host `from` to `lid` leaves by it, and then by the next.
  struct Turn {
    DeviceIndex at = 0;
    std::uint8_t port = 0;
    DeviceIndex from = 0;
    Lid lid = 0;
  };
  struct Uneven {
    DeviceIndex at = 0;
    std::uint8_t port = 0;
    unsigned routes = 0;
    unsigned mean = 0;
  };

  bool has_faults() const { return !dead_ends.empty() || !credit_loop.empty() || !uneven.empty(); }

  std::vector<DeadEnd> dead_ends;
  std::vector<Turn> credit_loop;  // One of them, if there are several.
  std::vector<Uneven> uneven;
  std::vector<DeviceIndex> unread;
  bool may_be_adaptive = false;  // Loops through such switches were not looked for.
};

RouteAudit audit_routes(const Topology& topology, const ForwardingTables& tables,
                        const std::set<Guid>& static_switches = {});
RouteReport report_routes(const Topology& topology, const RouteAudit& audit);

}  // namespace ibx::analysis
