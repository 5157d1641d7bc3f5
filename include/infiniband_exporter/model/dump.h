#pragma once

#include <set>

#include "infiniband_exporter/model/physical.h"
#include "infiniband_exporter/model/routes.h"

namespace ibx {

// What a device has, and rarely changes.
struct DeviceFacts {
  std::string board{};  // The PSID.
  std::string firmware{};
  std::optional<double> celsius{};
  std::optional<std::vector<std::uint16_t>> p_keys{};  // In the order of its table, without the empty slots.
};

using Inventory = std::map<Guid, DeviceFacts>;  // By port GUID.

// What every answer says of the dump that it comes from.
struct DumpInfo {
  std::string file{};  // Without its folder.
  WallTime taken_at{};
  bool is_dated = false;  // Otherwise the time is the file's.
  bool has_counters = false;
  bool has_rises = false;            // It has a second reading of the counters.
  std::string damage{};              // Which of its rows could not be used. Empty if all could.
  std::string omissions{};           // What ibdiagnet was set to leave out. Empty if nothing that matters.
  std::vector<std::string> notes{};  // Which files beside it were not read, and why.
};

// A fabric at one moment, as a file has it.
struct FabricDump {
  DumpInfo info{};
  Topology topology{};
  std::vector<DeviceReading> counters{};  // By DeviceIndex, if the dump has any.
  std::optional<SubnetManagers> managers{};
  std::vector<RegisterReading>
      registers{};  // For each set of registers of which it has anything, one for every device.
  std::shared_ptr<const Inventory> inventory = std::make_shared<const Inventory>();
  ForwardingTables tables{};
  std::set<Guid> static_switches{};  // Those that are known not to route adaptively.
};

}  // namespace ibx
