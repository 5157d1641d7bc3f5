#pragma once

#include <map>
#include <memory>
#include <set>

#include "infiniband_exporter/mad/service.h"
#include "infiniband_exporter/model/topology.h"

namespace ibx::sources {

// Brings a topology up to date at some ports, with a few SMPs for each, however large the fabric is. Not thread-safe.
class TopologyUpdater {
 public:
  struct Outcome {
    std::optional<Topology> topology{};  // None if there is nothing to tell.
    bool needs_discovery = false;        // Too much has changed, or something did not answer.
    bool wants_another_look = false;     // A host has gone, and may come back at a port that no sweep watches.
  };

  TopologyUpdater(std::shared_ptr<mad::Service> service, const Clock& clock)
      : service_(std::move(service)), clock_(clock) {}

  // Port 0 stands for a device that is silent or has another name.
  Outcome update(const Topology& known, const std::set<PortId>& changed, const Cancelled& cancelled);

  // A host that lost its link. The subnet manager gives it the same LID wherever it comes back.
  struct Stray {
    Lid lid = 0;
    PortId left{};  // Sweeps watch that port.
    Time given_up_at{};
  };

 private:
  std::shared_ptr<mad::Service> service_;
  const Clock& clock_;
  std::map<Guid, Stray> strays_;
};

}  // namespace ibx::sources
