#pragma once

#include <memory>
#include <set>

#include "infiniband_exporter/mad/service.h"
#include "infiniband_exporter/model/topology.h"

namespace ibx::sources {

// Looks for the changes that no counter shows: a link at an empty port, a new link that has become active, and a
// device with another name. It sends one SMP for each such port, and for some of the names. Not thread-safe.
class TopologyScanner {
 public:
  explicit TopologyScanner(std::shared_ptr<mad::Service> service) : service_(std::move(service)) {}

  // Returns where the topology is out of date. Port 0 stands for the device itself. A round that takes long ends early,
  // and the next goes on from there.
  std::set<PortId> walk(const Topology& known, const Cancelled& cancelled);

 private:
  std::shared_ptr<mad::Service> service_;
  std::size_t next_device_ = 0;
  std::size_t round_ = 0;
};

}  // namespace ibx::sources
