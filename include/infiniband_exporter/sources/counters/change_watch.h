#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "infiniband_exporter/sources/counters/poller.h"

namespace ibx::sources {

// Follows the fabric from sweep to sweep: it plans each sweep, and tells from its results when the topology is out
// of date. Only a change asks for a look, never a standing fault, and a place that keeps changing has to wait
// twice as long each time. Not thread-safe.
class ChangeWatch {
 public:
  // Devices that earlier sweeps did not get to come first.
  std::vector<PollJob> plan(const FabricReading& sweep);

  Changes observe(const FabricReading& sweep);

  // Gives the first sweep link-down counters from before a restart to compare with.
  void recall(Guid guid, std::vector<LastSeen> ports);

 private:
  struct DeviceState {
    LastAnswer last_answer;
    Lid silent_at = 0;  // The LID at which it last failed to answer.
    std::uint64_t last_sweep = 0;
  };

  struct BackOff {
    Time refresh_at{};
    Duration hold{};
  };

  void observe_local_port(const FabricReading& sweep);
  void observe_device(const Device& device, const std::shared_ptr<const DeviceReading>& reading, bool topology_is_new);
  Duration delay_for(PortId place);
  void changed(Guid guid, std::uint8_t port, Duration shortest_delay = {});  // Port 0 is the switch itself.
  void needs_discovery(Guid cause);

  std::unordered_map<Guid, DeviceState> devices_;
  std::map<std::pair<Guid, std::uint8_t>, BackOff> back_offs_;
  std::uint64_t sweeps_ = 0;
  bool had_error_ = false;
  std::vector<Guid> silent_managers_;
  Time now_{};
  Changes changes_;
};

}  // namespace ibx::sources
