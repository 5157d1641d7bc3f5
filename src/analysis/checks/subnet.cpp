#include <algorithm>

#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis::checks {
namespace {

// A manager's port may have left the topology since it answered.
Place place_of_guid(const Scene& scene, Guid guid) {
  const auto index = scene.topology().find(guid);
  return index ? place_of(scene.topology().devices[*index]) : Place{guid};
}

std::string name_of(const Scene& scene, Guid guid) { return place_of_guid(scene, guid).describe(); }

std::string name_and_guid(const Scene& scene, Guid guid) {
  return fmt::format("{} ({})", name_of(scene, guid), format_guid(guid));
}

}  // namespace

void sm_missing(const Scene& scene, CheckResult& result) {
  const SubnetManagers& managers = scene.world.managers;
  result.examined_everywhere();
  if (!managers.masters().empty()) return;
  std::vector<std::string> notes{"no subnet manager is master"};
  for (const Guid guid : managers.silent)
    notes.push_back(fmt::format("the one on {} does not answer", name_of(scene, guid)));
  for (const SubnetManager& manager : managers.found) {
    notes.push_back(fmt::format("the one on {} is {}", name_of(scene, manager.guid), to_string(manager.state)));
  }
  result.fault({}, join(notes, "; "));
}

void sm_multiple_masters(const Scene& scene, CheckResult& result) {
  result.judged();
  if (scene.world.managers.masters().size() == 1) result.examined_everywhere();
  std::vector<std::string> names;
  for (const Guid guid : scene.world.managers.masters()) names.push_back(name_and_guid(scene, guid));
  if (names.size() > 1) result.fault({}, join(names, " and ") + " each act as master");
}

void sm_no_standby(const Scene& scene, CheckResult& result) {
  const SubnetManagers& managers = scene.world.managers;
  result.judged();
  if (managers.masters().size() != 1) return;
  if (std::ranges::count(managers.found, SmState::standby, &SubnetManager::state) > 0)
    return result.examined_everywhere();
  for (const auto& [place, finding] : result.standing)
    result.end(place, EndReason::superseded);  // If the master moved.
  result.fault(place_of_guid(scene, managers.masters().front()), "runs the only subnet manager");
}

void duplicate_address(const Scene& scene, CheckResult& result) {
  result.examined_everywhere();
  for (const GuidClash& clash : scene.topology().guid_clashes) {
    result.fault({clash.guid, clash.port, name_of(scene, clash.guid)},
                 fmt::format("its peer has the GUID {}, and so has {} at another port", format_guid(clash.claimed),
                             name_of(scene, clash.claimed)));
  }

  for (const Device& device : scene.topology().devices) {
    if (device.repeats_guid) result.fault(place_of(device), "has the same GUID as " + name_of(scene, device.guid));
  }
  for (const auto& [device, holder] : scene.audit->shared_lids) {
    result.fault(place_of(*device),
                 fmt::format("shares LID {} with {}", device->lid, name_and_guid(scene, holder->guid)));
  }
}

}  // namespace ibx::analysis::checks
