#include "infiniband_exporter/analysis/verdict/users.h"

#include "infiniband_exporter/model/users.h"

namespace ibx::analysis {
namespace {

bool is_at_adapter(const state::World& world, const Place& place, const std::string& device) {
  if (place.is_local()) return place.is_whole_host || place.device == device;
  const state::AdapterRecord* adapter = world.host->find_adapter(device);
  return adapter != nullptr && std::ranges::any_of(adapter->ports, [&](const state::LocalPortRecord& port) {
           return port.guid != 0 && (port.guid == place.guid || port.guid == place.peer_guid);
         });
}

template <class Visit>
void for_each_user_at(const state::World& world, const Place& place, Visit visit) {
  const auto* users = world.reading<host::Users>();
  if (users == nullptr) return;
  for (const auto& [device, of_device] : users->by_device) {
    if (!is_at_adapter(world, place, device)) continue;
    for (const auto& [user, usage] : of_device) visit(user, usage);
  }
}

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
}

void add_job(Finding& finding, const std::string& id) {
  if (!id.empty() && std::ranges::count(finding.jobs, id, &TouchedJob::id) == 0) finding.jobs.push_back({id, ""});
}

}  // namespace

void name_users(const state::World& world, Finding& finding) {
  for_each_user_at(world, finding.place, [&](const host::User& user, const host::Usage& usage) {
    if (usage.ended_at) return;
    add_job(finding, user.job);
    add_once(finding.pods, user.pod_path());
  });
}

void name_users(const state::World& world, Event& event) {
  for_each_user_at(world, event.place, [&](const host::User& user, const host::Usage& /*usage*/) {
    add_once(event.jobs, user.job);
    add_once(event.pods, user.pod_path());
  });
}

void add_users(Finding& finding, const Finding& other) {
  for (const TouchedJob& job : other.jobs) add_job(finding, job.id);
  for (const std::string& pod : other.pods) add_once(finding.pods, pod);
}

}  // namespace ibx::analysis
