#pragma once

#include <functional>
#include <string>
#include <vector>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/model/topology.h"

namespace ibx::mad {

struct LocalCandidate {
  std::string device;
  std::uint8_t number = 0;
  bool infiniband = true;
  PortState state = PortState::active;
  Guid guid = 0;
  bool smps_disabled = false;           // A virtual function, or the PerfMgt half of a split adapter.
  bool manages_nvswitches = false;      // Its subnet is not the fabric.
  std::vector<std::uint16_t> p_keys{};  // By index, without the empty ones at the end.
  std::uint8_t service_level = 0;       // The subnet manager's.

  // As a full member if the port is one, else as a limited one. None if it is neither.
  std::optional<Partition> find_partition(std::uint16_t p_key) const;
};

// This host's RDMA ports, by name, as libibumad sees them. Opens no device.
std::vector<LocalCandidate> list_local_ports();

// The port that ibnetdiscover, perfquery and such tools use, given this -C and -P. Either may be empty or 0.
std::optional<LocalPort> port_of_the_tools(const std::string& device, unsigned number);

// Whether we may use a port's umad device; the error names the device and the cure.
using AccessCheck = std::function<Result<>(const LocalCandidate&)>;
Result<> check_umad_access(const LocalCandidate& port);

// The first InfiniBand port that has a link and can be opened, Active ones first. An empty `device` or a `number`
// of 0 matches any.
Result<LocalPort> choose_local_port(const std::vector<LocalCandidate>& candidates, const std::string& device,
                                    unsigned number, const AccessCheck& can_open);

}  // namespace ibx::mad
