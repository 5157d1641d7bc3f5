#include "infiniband_exporter/analysis/checks/planes.h"

#include <fmt/format.h>

#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

std::string name_planes(const std::vector<unsigned>& planes) {
  return fmt::format("{} {}", planes.size() == 1 ? "plane" : "planes", fmt::join(planes, ", "));
}

// The check that stands for this finding about one plane. Null if none does.
Rule* cause_of_plane_finding(const CheckContext& context, const Finding& finding) {
  const Place& place = finding.place;
  const bool is_of_absence = check_of(finding).harm == Harm::rail;
  if (place.is_in_a_host() || !place.port || (!is_of_absence && !is_of(finding, checks::device_unresponsive)))
    return nullptr;
  auto cable = context.xdr->at(place.guid, *place.port);
  if (!cable && !place.peer_is_switch) cable = context.xdr->at(place.peer_guid, 1);
  if (!cable || cable->up.empty()) return nullptr;
  if (cable->lost.empty()) return cable->up.size() < kPlanes ? checks::device_unresponsive : nullptr;
  return is_of_absence ? checks::link_degraded : nullptr;
}

}  // namespace

void judge_planes(const CheckContext& context, CheckResult& result) {
  context.xdr->for_each([&](const state::CablePlanes& cable) {
    if (!context.world.watch.shard.owns(cable.place.guid) || cable.up.empty() || cable.lost.empty()) return;
    const std::vector<Device>& devices = context.topology().devices;
    const auto chip =
        context.xdr->chassis().chip_of_plane(devices[*context.topology().find(cable.place.guid)], cable.lost.front());
    result.fault(cable.place,
                 fmt::format("runs on {} of {} planes: there is no link on {}", cable.up.size(), kPlanes,
                             name_planes(cable.lost)),
                 {}, chip ? devices[*chip].guid : 0);
  });
  for (const auto& [key, finding] : result.standing) {
    if (!key.port || !context.xdr->id_of(finding->place)) continue;
    const auto cable = context.xdr->at(key.guid, *key.port);
    if (!cable || cable->up.empty() || cable->place.key() != key) {
      result.ends[key] = EndReason::superseded;
    } else if (cable->up.size() == kPlanes) {
      result.end(key, EndReason::repaired);
    }
  }
}

void judge_chips(const CheckContext& context, CheckResult& result) {
  const Chassis& chassis = context.xdr->chassis();
  if (!chassis.spans_planes()) return;
  std::set<Guid> reported;
  for (const auto& [guid, links] : context.lost_switches) reported.insert(links.front()->peer.chassis);
  for (const auto& [guid, chips] : chassis.all()) {
    const Device& first = context.topology().devices[chips.front()];
    if (chips.size() == kPlanes || reported.contains(guid) || !context.owns(first)) continue;
    std::vector<unsigned> missing;
    for (unsigned plane = 1; plane <= kPlanes; ++plane) {
      if (!chassis.chip_of_plane(first, plane)) missing.push_back(plane);
    }
    result.fault(place_of(first),
                 fmt::format("the switch has no chip that answers for {}, so its cables run on {} of {} planes",
                             name_planes(missing), chips.size(), kPlanes));
  }
}

void fold_planes(const CheckContext& context, std::vector<Finding>& findings, std::vector<EndedFinding>& left_out) {
  if (!context.xdr) return;
  std::map<std::pair<const Check*, Place::Key>, std::vector<Finding*>> alike;
  for (Finding& finding : findings) {
    if (Rule* cause = cause_of_plane_finding(context, finding)) {
      left_out.push_back({finding, EndReason::superseded, std::string(check_of(cause).name)});
      finding.check.clear();
    } else if (const auto id = context.xdr->id_of(finding.place)) {
      alike[{&check_of(finding), *id}].push_back(&finding);
    }
  }
  for (auto& [id, group] : alike) {
    // The one that has stood longest stays, so that an alert does not move from plane to plane.
    std::ranges::sort(group, {}, [](const Finding* finding) {
      return std::tuple(-static_cast<int>(finding->severity), finding->since, finding->place.key());
    });
    for (Finding* other : std::span(group).subspan(1)) {
      left_out.push_back({*other, EndReason::superseded, group.front()->check});
      other->check.clear();
    }
  }
  std::erase_if(findings, [](const Finding& finding) { return finding.check.empty(); });
}

}  // namespace ibx::analysis
