#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/diagnosis/checks.h"

namespace ibx::diagnosis {
namespace {

using enum Check;
using fabric::Device;
using fabric::SmState;

const std::string kFirstShardOnly = "the first shard checks this";

std::string name_and_guid(const Device& device) {
  return fmt::format("{} ({})", device.name, fabric::format_guid(device.guid));
}

void report_missing_master(const FabricCase& fabric, Report& report) {
  const fabric::SubnetManagers& managers = fabric.reading.subnet_managers;
  std::vector<std::string> notes{"no subnet manager is master"};
  for (const fabric::DeviceIndex index : managers.silent) {
    notes.push_back(fmt::format("the one on {} does not answer", fabric.topology.devices[index].name));
  }
  for (const fabric::SubnetManager& manager : managers.found) {
    notes.push_back(
        fmt::format("the one on {} is {}", fabric.topology.devices[manager.device].name, to_string(manager.state)));
  }
  report.add(sm_missing, {}, join(notes, "; "));
}

}  // namespace

void check_subnet_managers(const FabricCase& fabric, Report& report) {
  const fabric::SubnetManagers& managers = fabric.reading.subnet_managers;
  if (!managers.complete) {
    std::string reason = fabric.reading.plan.subnet_managers
                             ? "the subnet managers were not reached"
                             : "the sm collector is off, as it always is with the tools backend";
    if (!fabric.reading.shard.reports_whole_fabric()) reason = kFirstShardOnly;
    report.skip({sm_missing, sm_multiple_masters, sm_no_standby}, reason);
    return;
  }
  report.ran.insert({sm_missing, sm_multiple_masters, sm_no_standby});
  std::vector<std::string> names;
  const Device* master = nullptr;
  for (const fabric::SubnetManager& manager : managers.found) {
    if (manager.state != SmState::master) continue;
    master = &fabric.topology.devices[manager.device];
    names.push_back(name_and_guid(*master));
  }
  if (master == nullptr) {
    report_missing_master(fabric, report);
  } else if (names.size() > 1) {
    report.add(sm_multiple_masters, {}, join(names, " and ") + " each act as master");
  } else if (std::ranges::count(managers.found, SmState::standby, &fabric::SubnetManager::state) == 0) {
    report.add(sm_no_standby, place_of(*master), "runs the only subnet manager");
  }
}

void check_addresses(const FabricCase& fabric, Report& report) {
  if (!fabric.reading.shard.reports_whole_fabric()) {
    report.skip({duplicate_address}, kFirstShardOnly);
    return;
  }
  report.ran.insert(duplicate_address);
  const fabric::Topology& topology = fabric.topology;
  const auto name_of = [&](fabric::Guid guid) { return topology.devices[topology.find(guid).value_or(0)].name; };
  for (const fabric::GuidClash& clash : topology.guid_clashes) {
    report.add(duplicate_address, {fabric::format_guid(clash.guid), clash.port, name_of(clash.guid)},
               fmt::format("its peer has the GUID {}, and so has {} at another port",
                           fabric::format_guid(clash.claimed), name_of(clash.claimed)));
  }
  std::vector<const Device*> by_lid;
  for (const Device& device : topology.devices) {
    if (device.repeats_guid)
      report.add(duplicate_address, place_of(device), "has the same GUID as " + name_of(device.guid));
    if (fabric::is_unicast(device.lid)) by_lid.push_back(&device);
  }
  std::ranges::sort(by_lid, {}, [](const Device* device) { return std::pair(device->lid, device); });
  const auto end_of_range = [](const Device* device) { return device->lid + (1U << device->lmc); };
  const Device* holder = nullptr;  // Whose range of LIDs reaches highest so far.
  for (const Device* device : by_lid) {
    if (holder != nullptr && device->lid < end_of_range(holder)) {
      report.add(duplicate_address, place_of(*device),
                 fmt::format("shares LID {} with {}", device->lid, name_and_guid(*holder)));
    }
    if (holder == nullptr || end_of_range(device) > end_of_range(holder)) holder = device;
  }
}

}  // namespace ibx::diagnosis
