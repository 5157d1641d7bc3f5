#include "infiniband_exporter/model/directors.h"

#include <cctype>

namespace ibx {
namespace {

// "MF0;core:MCS8500" for "MF0;core:MCS8500/L09/U1", and "QLogic 12800 GUID=0x1" for "QLogic 12800 GUID=0x1 S201A".
std::string_view name_without_slot(std::string_view name) {
  const bool is_managed = name.starts_with("MF0;");
  const auto at = is_managed ? name.find('/') : name.rfind(' ');
  if (at == std::string_view::npos || (!is_managed && name.find("GUID=") == std::string_view::npos)) return {};
  const std::string_view slot = name.substr(at + 1);
  const bool is_slot =
      slot.size() > 1 && (slot[0] == 'L' || slot[0] == 'S') && std::isdigit(static_cast<unsigned char>(slot[1])) != 0;
  return is_slot ? name.substr(0, at) : std::string_view();
}

}  // namespace

std::vector<std::optional<DeviceIndex>> find_directors(const Topology& topology) {
  constexpr std::size_t kFewestChips = 3;
  std::map<std::pair<Guid, std::string_view>, std::vector<DeviceIndex>> groups;
  std::map<Guid, unsigned> sharers;
  for (const Device& device : topology.devices) sharers[device.is_switch() ? device.system_guid : 0] += 1;
  for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    const Device& device = topology.devices[index];
    if (!device.is_switch() || device.chassis != 0) continue;
    if (device.system_guid != 0 && sharers[device.system_guid] > 1) {
      groups[{device.system_guid, ""}].push_back(index);
    } else if (const std::string_view name = name_without_slot(device.description); !name.empty()) {
      groups[{0, name}].push_back(index);
    }
  }
  std::vector<std::optional<DeviceIndex>> directors(topology.devices.size());
  for (const auto& [key, chips] : groups) {
    for (const DeviceIndex chip : chips) {
      if (chips.size() >= kFewestChips) directors[chip] = chips.front();
    }
  }
  return directors;
}

}  // namespace ibx
