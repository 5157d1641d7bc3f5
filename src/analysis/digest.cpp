#include "infiniband_exporter/analysis/digest.h"

#include <algorithm>

#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

// Where one finding explains another, only the cause stays.
void drop_consequences(const Scene& scene, std::vector<Finding>& findings) {
  std::set<Place::Key> explained_links;
  std::set<Place::Key> noisy_links;
  std::set<std::pair<std::string, Guid>> at_far_end;
  bool no_subnet_manager = false;
  for (const Finding& finding : findings) {
    if (finding.check == "link_flapping" || finding.check == "link_missing" || finding.check == "link_miswired") {
      explained_links.insert(finding.place.key());
    }
    if (finding.check == "link_ber") noisy_links.insert(finding.place.key());
    if (finding.place.peer_guid != 0) at_far_end.emplace(finding.check, finding.place.peer_guid);
    no_subnet_manager = no_subnet_manager || finding.check == "sm_missing";
  }
  std::erase_if(findings, [&](const Finding& finding) {
    const Place& place = finding.place;
    if (finding.check == "link_down") return explained_links.contains(place.key());
    if (finding.check == "link_errors" && noisy_links.contains(place.key())) return true;
    if (finding.check == "port_initializing" && no_subnet_manager && scene.fabric.is_open()) {
      const LocalPort& ours = scene.topology().local_port;
      return (place.device == ours.device && place.port == ours.number) ||
             scene.topology().find(place.guid).has_value();
    }
    return place.is_local() && at_far_end.contains({finding.check, place.guid});  // A link is one finding.
  });
}

// The host at the far end of a link that is down or missing. Empty for any other finding.
std::string host_behind(const Finding& finding) {
  const bool is_absence = finding.check == "link_down" || finding.check == "link_missing";
  return is_absence && !finding.place.peer_is_switch ? std::string(Identity{.name = finding.place.peer}.host_name())
                                                     : "";
}

void fold_lost_hosts(const Scene& scene, std::vector<Finding>& findings) {
  std::map<std::string, std::vector<Finding*>, std::less<>> by_host;
  for (Finding& finding : findings) {
    if (const std::string host = host_behind(finding); !host.empty() && finding.lost_host.empty())
      by_host[host].push_back(&finding);
  }
  for (const Link& link : by_host.empty() ? std::span<const Link>() : scene.links) {
    const auto host = by_host.find(link.far.device->host_name());
    if (host != by_host.end() && !scene.world.is_down(link)) by_host.erase(host);
  }
  for (auto& [host, links] : by_host) {
    std::ranges::sort(links, {}, [](const Finding* finding) {
      return std::pair(finding->check != "link_missing", finding->place.key());
    });
    links.front()->lost_host = host;
    if (links.size() == 1) continue;
    links.front()->evidence = fmt::format("all {} links of {} are down", links.size(), host);
    links.front()->serial_number.clear();
    for (Finding* other : std::span(links).subspan(1)) other->check.clear();
  }
  std::erase_if(findings, [](const Finding& finding) { return finding.check.empty(); });
}

const state::ActiveSilence* silence_of(const state::World& world, const Finding& finding) {
  const auto found = std::ranges::find_if(
      *world.silences, [&](const state::ActiveSilence& silence) { return silence.covers(finding, world.wall_time); });
  return found != world.silences->end() ? &*found : nullptr;
}

}  // namespace

void sort_findings(std::vector<Finding>& findings) {
  const auto rank = [](const Finding& finding) {
    const bool leads_to_host = !finding.place.peer.empty() && !finding.place.peer_is_switch;
    return std::tuple(-static_cast<int>(finding.severity), leads_to_host, find_check(finding.check));
  };
  std::ranges::sort(findings, [&](const Finding& a, const Finding& b) {
    if (const auto order = rank(a) <=> rank(b); order != 0) return order < 0;
    return std::tie(a.place.name, a.place.device, a.place) < std::tie(b.place.name, b.place.device, b.place);
  });
}

void digest(const Scene& scene, Report& report) {
  drop_consequences(scene, report.findings);
  std::vector<Finding> silenced;
  for (Finding& finding : std::exchange(report.findings, {}))
    (silence_of(scene.world, finding) != nullptr ? silenced : report.findings).push_back(std::move(finding));
  for (std::vector<Finding>* findings : {&report.findings, &silenced}) {
    fold_lost_hosts(scene, *findings);
    sort_findings(*findings);
  }
  for (const Finding& finding : silenced) report.silenced.emplace_back(finding, silence_of(scene.world, finding)->rule);
  if (const auto unmatched = unmatched_silences(scene.world); !unmatched.empty())
    report.notes.push_back("some silences match nothing: " + join_some(unmatched));
}

std::vector<std::string> unmatched_silences(const state::World& world) {
  std::vector<std::string> entries;
  const state::Parts& parts = world.watch.parts;
  if ((parts.fabric && world.discovery.count == 0) || (parts.host && !world.host->read_at)) return entries;
  for (const auto& [rule, places] : *world.silences) {
    if (!places.unknown().empty() && !rule.has_ended(world.wall_time))
      entries.push_back(fmt::format("line {} ({})", rule.line, join_some(places.unknown(), 3)));
  }
  return entries;
}

}  // namespace ibx::analysis
