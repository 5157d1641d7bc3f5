#include "infiniband_exporter/analysis/checks/consolidate.h"

#include <algorithm>

#include "infiniband_exporter/analysis/checks/planes.h"
#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::analysis {
namespace {

// The findings that may account for others, by where they stand.
class Causes {
 public:
  explicit Causes(const CheckContext& context) : context_(context) {}

  void add(const Finding& finding) {
    const Check& check = check_of(finding);
    const Place::Key where = check.harm == Harm::subnet ? Place::Key() : finding.place.key();
    for (Rule* rule : check.supersedes) {
      if (rule != nullptr) keep_worse(by_place_[{check_of(rule).name, where}], finding);
    }
    if (finding.place.peer_guid != 0) keep_worse(by_far_end_[{check.name, finding.place.peer_guid}], finding);
  }

  // The check that accounts for this finding. Empty if none does. A finding hides only those that are no worse.
  std::string_view cause_of(const Finding& finding) const {
    const Place& place = finding.place;
    const std::string_view name = check_of(finding).name;
    const auto hides_it = [&](const auto& causes, const auto& key) {
      const auto found = causes.find({name, key});
      return found != causes.end() && found->second.severity >= finding.severity;
    };
    if (place.is_local() && hides_it(by_far_end_, place.guid)) return name;  // A link is one finding.
    std::vector<Place::Key> places{place.key()};
    if (!place.is_local()) places.insert(places.end(), {{place.guid}, {place.peer_guid}});
    if (!place.is_local() || is_in_subnet(place)) places.emplace_back();
    for (const Place::Key& key : places) {
      if (hides_it(by_place_, key)) return by_place_.at({name, key}).check;
    }
    return "";
  }

 private:
  struct Cause {
    std::string_view check{};
    Severity severity = Severity::info;
  };

  static void keep_worse(Cause& kept, const Finding& finding) {
    if (kept.check.empty() || finding.severity > kept.severity) kept = {check_of(finding).name, finding.severity};
  }

  bool is_in_subnet(const Place& local) const {
    if (!context_.fabric.is_ready()) return false;
    const LocalPort& ours = context_.topology().local_port;
    return (local.device == ours.device && local.port == ours.number) ||
           context_.topology().find(local.guid).has_value();
  }

  const CheckContext& context_;
  std::map<std::pair<std::string_view, Place::Key>, Cause> by_place_;  // By the check that is superseded.
  std::map<std::pair<std::string_view, Guid>, Cause> by_far_end_;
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

void fold_lost_hosts(const CheckContext& context, std::vector<Finding>& findings, std::vector<EndedFinding>& left_out) {
  std::map<std::string, std::vector<Finding*>, std::less<>> by_host;
  for (Finding& finding : findings) {
    if (const std::string host = host_behind(finding); !host.empty() && finding.lost_host.empty())
      by_host[host].push_back(&finding);
  }
  if (by_host.empty()) return;
  for (const state::Link& link : context.all_links()) {
    const auto host =
        link.is_on_fabric() && link.is_up() ? by_host.find(link.far().device->host_name()) : by_host.end();
    if (host != by_host.end()) by_host.erase(host);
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

std::vector<EndedFinding> consolidate(const CheckContext& context, Report& report) {
  std::vector<Finding> silenced;
  for (Finding& finding : std::exchange(report.findings, {}))
    (context.world.silence_of(finding) != nullptr ? silenced : report.findings).push_back(std::move(finding));
  // The silenced ones come second, so that none of them can hide a finding that no silence covers.
  std::vector<EndedFinding> left_out;
  Causes causes(context);
  for (std::vector<Finding>* findings : {&report.findings, &silenced}) {
    for (const Finding& finding : *findings) causes.add(finding);
    drop_consequences(causes, *findings, left_out);
    fold_planes(context, *findings, left_out);
    fold_lost_hosts(context, *findings, left_out);
    sort_findings(*findings);
  }
  for (const Finding& finding : silenced) report.silenced.push_back({finding, context.world.silence_of(finding)->rule});
  if (const auto unmatched = unmatched_silences(context.world); !unmatched.empty())
    report.notes.push_back("some silences match nothing: " + join_some(unmatched));
  if (const auto& dump = context.world.watch.dump) std::ranges::copy(dump->notes, std::back_inserter(report.notes));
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
