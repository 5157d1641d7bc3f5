#include "infiniband_exporter/analysis/explain/failed_ends.h"

#include <algorithm>

#include "infiniband_exporter/analysis/layout/audit.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/state/names.h"

namespace ibx::analysis {

FailedEnds::FailedEnds(const Crash& crash, const state::World& world, Judge& judge)
    : peer_name(crash.reading.peer), crash_(crash), error_(crash.reading.first), world_(world), judge_(judge) {
  if (crash.is_of_whole_job()) {
    find_hosts_of_job();
  } else if (error_ != nullptr) {
    find_ends();
  }
}

std::vector<Guid> FailedEnds::guids_of(const std::string& place) {
  const auto places =
      place.empty() || formats::is_pattern(place) ? fail("none") : formats::Places::parse_some(place, judge_.names());
  if (!places) return {};
  // The GUID of a RoCE port can repeat, so a place names this host's own by their adapters.
  std::vector<Guid> guids = places->guids();
  for (const state::AdapterRecord& adapter : world_.host->adapters) {
    for (const host::Port& port : adapter.present_ports()) {
      if (port.guid && port.is_ethernet() && places->touches({.port = port.number, .device = adapter.name}))
        guids.push_back(*port.guid);
    }
  }
  return guids;
}

// "node5-ib0" and "node5-mgmt" are other addresses of node5.
FailedEnd FailedEnds::end_of(const std::string& host, const std::string& rail) {
  FailedEnd end{host, guids_of(host)};
  if (const auto dash = host.substr(0, host.find('.')).rfind('-');
      end.adapters.empty() && dash != std::string::npos && !parse_decimal(host.substr(dash + 1, 1)))
    end.adapters = guids_of(host.substr(0, dash));
  for (const Guid guid : end.adapters) {
    if (!rail.empty() && rail_of(judge_.names().by_guid(guid).front()->identity) == rail) end.used.push_back(guid);
  }
  if (end.used.empty()) end.used = end.adapters;
  return end;
}

// A LID or a GID names the adapter itself. Otherwise the libraries prefer the peer's adapter on the same rail.
void FailedEnds::find_ends() {
  own = end_of(error_->host, error_->device);
  peer = end_of(peer_name, error_->device);
  if (const std::vector<Guid> exact = guids_of(error_->local_gid); exact.size() == 1) {
    own.used = exact;
    if (own.adapters.empty()) own.adapters = exact;
  }
  for (const std::string& address :
       {error_->remote_gid, error_->peer_lid ? fmt::format("lid:{}", *error_->peer_lid) : ""}) {
    const std::vector<Guid> exact = guids_of(address);
    const Identity* device = exact.size() == 1 ? &judge_.names().by_guid(exact.front()).front()->identity : nullptr;
    if (device == nullptr || device->is_switch()) continue;
    peer = end_of(std::string(device->host_name()), "");
    peer.used = exact;
    if (peer.adapters.empty()) peer.adapters = exact;
    peer_name = device->host_name().empty() ? device->name : peer.host;
  }
  const auto nodes = formats::expand_hostlist(crash_.nodes).value_or(std::vector<std::string>());
  if (peer.adapters.empty() && nodes.size() == 2 && std::ranges::count(nodes, own.host) == 1 &&
      crash_.reading.meaning.cause != Cause::link) {
    peer_name = nodes[0] == own.host ? nodes[1] : nodes[0];
    peer = end_of(peer_name, error_->device);
  }
}

// The hosts that the log names may not be all of the job's.
void FailedEnds::find_hosts_of_job() {
  const auto nodes = formats::expand_hostlist(crash_.nodes).value_or(std::vector<std::string>());
  for (const std::string& node : nodes.empty() && error_ != nullptr ? crash_.reading.hosts : nodes) {
    job.push_back(end_of(node, ""));
    std::ranges::copy(job.back().adapters, std::back_inserter(own.adapters));
  }
  own.used = own.adapters;
  if (error_ != nullptr) own.host = error_->host;
}

bool FailedEnds::are_both_known() const {
  if (crash_.is_of_whole_job())
    return !crash_.nodes.empty() && !job.empty() &&
           std::ranges::none_of(job, [](const FailedEnd& host) { return host.adapters.empty(); });
  return !own.adapters.empty() && (!peer.adapters.empty() || crash_.reading.meaning.cause == Cause::link);
}

bool FailedEnds::has(const std::vector<Guid>& adapters, const Place& place) const {
  const state::AdapterRecord* adapter =
      place.is_local() || place.host() == state::own_host_name() ? world_.host->find_adapter(place.device) : nullptr;
  for (const host::Port& port : adapter != nullptr ? adapter->present_ports() : std::span<const host::Port>()) {
    if (place.port.value_or(port.number) == port.number && std::ranges::count(adapters, port.guid) > 0) return true;
  }
  return std::ranges::count(adapters, place.guid) + std::ranges::count(adapters, place.peer_guid) > 0;
}

// Where an end is not known, any host of the job may be it.
std::vector<Guid> FailedEnds::adapters_in_question(bool on_every_rail) {
  std::vector<Guid> guids = are_both_known() ? std::vector<Guid>() : guids_of(crash_.nodes);
  for (const FailedEnd* end : {&own, &peer})
    std::ranges::copy(on_every_rail ? end->adapters : end->used, std::back_inserter(guids));
  std::ranges::sort(guids);
  guids.erase(std::unique(guids.begin(), guids.end()), guids.end());
  return guids;
}

}  // namespace ibx::analysis
