#include "infiniband_exporter/analysis/digest.h"

#include <algorithm>

#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

// The findings that may account for others, by where they stand.
class Causes {
 public:
  explicit Causes(const Scene& scene) : scene_(scene) {}

  void add(const Finding& finding) {
    const Check& check = check_of(finding);
    const Place::Key where = check.harm == Harm::subnet ? Place::Key() : finding.place.key();
    for (Rule* rule : check.supersedes) {
      if (rule != nullptr) by_place_.try_emplace({check_of(rule).name, where}, check.name);
    }
    if (finding.place.peer_guid != 0) by_far_end_.emplace(check.name, finding.place.peer_guid);
  }

  // The check that accounts for this finding. Empty if none does.
  std::string_view cause_of(const Finding& finding) const {
    const Place& place = finding.place;
    const std::string_view name = check_of(finding).name;
    if (place.is_local() && by_far_end_.contains({name, place.guid})) return name;  // A link is one finding.
    std::vector<Place::Key> places{place.key()};
    if (!place.is_local()) places.insert(places.end(), {{place.guid}, {place.peer_guid}});
    if (!place.is_local() || is_in_subnet(place)) places.emplace_back();
    for (const Place::Key& key : places) {
      if (const auto found = by_place_.find({name, key}); found != by_place_.end()) return found->second;
    }
    return "";
  }

 private:
  bool is_in_subnet(const Place& local) const {
    if (!scene_.fabric.is_open()) return false;
    const LocalPort& ours = scene_.topology().local_port;
    return (local.device == ours.device && local.port == ours.number) || scene_.topology().find(local.guid).has_value();
  }

  const Scene& scene_;
  std::map<std::pair<std::string_view, Place::Key>, std::string_view> by_place_;  // By the check that is superseded.
  std::set<std::pair<std::string_view, Guid>> by_far_end_;
};

void drop_consequences(const Causes& causes, std::vector<Finding>& findings, std::vector<EndedFinding>& left_out) {
  std::erase_if(findings, [&](const Finding& finding) {
    const std::string_view cause = causes.cause_of(finding);
    if (!cause.empty()) left_out.push_back({finding, EndReason::superseded, std::string(cause)});
    return !cause.empty();
  });
}

// The host at the far end of a link that is down or missing. Empty for any other finding.
std::string host_behind(const Finding& finding) {
  const bool is_host_link = check_of(finding).harm == Harm::rail && !finding.place.peer_is_switch;
  return is_host_link ? std::string(Identity{.name = finding.place.peer}.host_name()) : "";
}

void fold_lost_hosts(const Scene& scene, std::vector<Finding>& findings, std::vector<EndedFinding>& left_out) {
  std::map<std::string, std::vector<Finding*>, std::less<>> by_host;
  for (Finding& finding : findings) {
    if (const std::string host = host_behind(finding); !host.empty() && finding.lost_host.empty())
      by_host[host].push_back(&finding);
  }
  for (const Link& link : by_host.empty() ? std::span<const Link>() : scene.all_links()) {
    const auto host = by_host.find(link.far.device->host_name());
    if (host != by_host.end() && !scene.world.is_down(link)) by_host.erase(host);
  }
  for (auto& [host, links] : by_host) {
    std::ranges::sort(links, {}, [](const Finding* finding) {
      return std::pair(-static_cast<int>(finding->severity), finding->place.key());
    });
    links.front()->lost_host = host;
    if (links.size() == 1) continue;
    links.front()->evidence = fmt::format("all {} links of {} are down", links.size(), host);
    links.front()->serial_number.clear();
    for (Finding* other : std::span(links).subspan(1)) {
      left_out.push_back({*other, EndReason::superseded, links.front()->check});
      other->check.clear();
    }
  }
  std::erase_if(findings, [](const Finding& finding) { return finding.check.empty(); });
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

std::vector<EndedFinding> digest(const Scene& scene, Report& report) {
  std::vector<Finding> silenced;
  for (Finding& finding : std::exchange(report.findings, {}))
    (scene.world.silence_of(finding) != nullptr ? silenced : report.findings).push_back(std::move(finding));
  // The silenced ones come second, so that none of them can hide a finding that no silence covers.
  std::vector<EndedFinding> left_out;
  Causes causes(scene);
  for (std::vector<Finding>* findings : {&report.findings, &silenced}) {
    for (const Finding& finding : *findings) causes.add(finding);
    drop_consequences(causes, *findings, left_out);
    fold_lost_hosts(scene, *findings, left_out);
    sort_findings(*findings);
  }
  for (const Finding& finding : silenced) report.silenced.push_back({finding, scene.world.silence_of(finding)->rule});
  if (const auto unmatched = unmatched_silences(scene.world); !unmatched.empty())
    report.notes.push_back("some silences match nothing: " + join_some(unmatched));
  return left_out;
}

std::vector<std::string> unmatched_silences(const state::World& world) {
  std::vector<std::string> entries;
  const state::Parts& parts = world.watch.parts;
  if ((parts.fabric && world.discovery.count == 0) || (parts.host && !world.host->read_at)) return entries;
  for (const auto& [rule, places] : *world.silences) {
    if (!places.unknown().empty() && !rule.has_ended(world.wall_time))
      entries.push_back(fmt::format("{} ({})",
                                    rule.id.empty() ? fmt::format("line {}", rule.line) : "silence " + rule.id,
                                    join_some(places.unknown(), 3)));
  }
  return entries;
}

}  // namespace ibx::analysis
