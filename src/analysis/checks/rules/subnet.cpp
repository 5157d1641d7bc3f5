#include <algorithm>

#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis::checks {
namespace {

// A manager's port may have left the topology since it answered.
Place place_of_guid(const CheckContext& context, Guid guid) {
  const auto index = context.topology().find(guid);
  return index ? place_of(context.topology().devices[*index]) : Place{guid};
}

std::string name_of(const CheckContext& context, Guid guid) { return place_of_guid(context, guid).describe(); }

std::string name_and_guid(const CheckContext& context, Guid guid) {
  return fmt::format("{} ({})", name_of(context, guid), format_guid(guid));
}

}  // namespace

void sm_missing(const CheckContext& context, CheckResult& result) {
  const SubnetManagers& managers = context.world.managers;
  result.examined_everywhere();
  if (!managers.masters().empty()) return;
  std::vector<std::string> notes{"no subnet manager is master"};
  for (const Guid guid : managers.silent)
    notes.push_back(fmt::format("the one on {} does not answer", name_of(context, guid)));
  for (const SubnetManager& manager : managers.found) {
    notes.push_back(fmt::format("the one on {} is {}", name_of(context, manager.guid), to_string(manager.state)));
  }
  result.fault({}, join(notes, "; "));
}

void sm_multiple_masters(const CheckContext& context, CheckResult& result) {
  result.judged();
  if (context.world.managers.masters().size() == 1) result.examined_everywhere();
  std::vector<std::string> names;
  for (const Guid guid : context.world.managers.masters()) names.push_back(name_and_guid(context, guid));
  if (names.size() > 1) result.fault({}, join(names, " and ") + " each act as master");
}

void sm_no_standby(const CheckContext& context, CheckResult& result) {
  const SubnetManagers& managers = context.world.managers;
  result.judged();
  if (managers.masters().size() != 1) return;
  if (std::ranges::count(managers.found, SmState::standby, &SubnetManager::state) > 0)
    return result.examined_everywhere();
  for (const auto& [place, finding] : result.standing)
    result.end(place, EndReason::superseded);  // If the master moved.
  result.fault(place_of_guid(context, managers.masters().front()), "runs the only subnet manager");
}

void duplicate_address(const CheckContext& context, CheckResult& result) {
  result.examined_everywhere();
  for (const GuidClash& clash : context.topology().guid_clashes) {
    result.fault({clash.guid, clash.port, name_of(context, clash.guid)},
                 fmt::format("its peer has the GUID {}, and so has {} at another port", format_guid(clash.claimed),
                             name_of(context, clash.claimed)));
  }

  for (const Device& device : context.topology().devices) {
    if (device.repeats_guid) result.fault(place_of(device), "has the same GUID as " + name_of(context, device.guid));
  }
  for (const auto& [device, holder] : context.audit->shared_lids) {
    result.fault(place_of(*device),
                 fmt::format("shares LID {} with {}", device->lid, name_and_guid(context, holder->guid)));
  }
}

}  // namespace ibx::analysis::checks
