#include "simulation/properties.h"

#include "infiniband_exporter/commands/verdict.h"

namespace ibx::simulation {
namespace {

using api::Json;
using enum Fault::Kind;

constexpr std::array kStatuses{"ok", "warning", "critical", "unknown"};

std::string key_of(const Json& finding) {
  return fmt::format("{} {}/{}", finding.at("check").get<std::string>(), finding.at("guid").get<std::string>(),
                     finding.at("port").dump());
}

std::string status_in_metrics(const std::string& metrics) {
  for (const char* status : kStatuses) {
    if (metrics.find(fmt::format("\ninfiniband_status{{status=\"{}\"}} 1\n", status)) != std::string::npos)
      return status;
  }
  return "absent";
}

}  // namespace

Json Properties::json_of(const std::string& route, const app::Parameters& parameters) {
  return Json::parse(cluster_.get("/api/v1/" + route, parameters).value_or("null"));
}

void Properties::note_truth() {
  const Model& model = cluster_.model;
  atlas_.learn(model);
  faults_ = faults_of(model);
  const std::vector<bool> is_reached = model.find_reachable();
  for (std::size_t index = 0; index < model.cables.size(); ++index) {
    // A technician who pulls a cable three times has made it flap.
    const Cable& cable = model.cables[index];
    const bool is_out_of_reach = !is_reached[cable.ends[0].node];
    if (model.is_up(cable) && !is_out_of_reach) {
      down_since_.erase(index);
      down_alone_.erase(index);
      // A host that was forgotten is like a new one, which only the next discovery finds.
      const auto known = cluster_.exporter->main().latest().world->topology;
      if (known && cluster_.disk == Disk::healthy && known->find(model.nodes[cable.ends[1].node].guid))
        maybe_forgotten_.erase(index);
    } else if (!is_out_of_reach && down_alone_.insert(index).second) {
      down_since_[index] = cluster_.elapsed;
    }
    // What was known of a host's link expires when it has been gone for a day. A reboot can make a minute seem half of
    // one.
    if (down_alone_.contains(index) && cable.ends[1].node >= Model::kSwitches &&
        cluster_.elapsed - down_since_[index] + cluster_.reboots * 12h >= 23h)
      maybe_forgotten_.insert(index);
    // A cable that is moved has left its old port dark.
    if (const Socket old = std::exchange(sockets_.try_emplace(index, cable.ends[0]).first->second, cable.ends[0]);
        old != cable.ends[0]) {
      lately_.insert({down, index});
      lately_alone_.insert(index);
    }
    if (cable.times_down >= 3) ever_.insert({flapping, index});
  }
  for (const Fault fault : faults_) {
    const NodeIndex adapter = fault.kind == down ? model.cables[fault.subject].ends[1].node : 0;
    if (adapter < Model::kFirstRail) continue;
    const std::size_t other = (adapter - Model::kFirstRail) % 2 == 0 ? fault.subject + 1 : fault.subject - 1;
    if (!faults_.contains({down, other})) lately_alone_.insert(fault.subject);
  }
  lately_.insert(faults_.begin(), faults_.end());
  ever_.insert(faults_.begin(), faults_.end());
  cluster_.forget_sightings([&](Fault fault) {
    return (fault.is_of_cable() && maybe_forgotten_.contains(fault.subject)) || !faults_.contains(fault);
  });
}

// The compute hosts are counted from 1.
bool Properties::hurts(Fault fault, unsigned first_host, unsigned last_host) const {
  if (!fault.is_of_cable())
    return fault.kind == no_manager ||
           (fault.subject > Model::kOwnLeaf && maybe_forgotten_.empty() && !cluster_.has_lost_memory);
  const NodeIndex adapter = cluster_.model.cables[fault.subject].ends[1].node;
  return adapter >= Model::kFirstRail + 2 * (first_host - 1) && adapter < Model::kFirstRail + 2 * last_host;
}

// A host that is off is no fault of the fabric.
bool Properties::hurts_everything(Fault fault) const {
  return fault.kind != down || cluster_.model.cables[fault.subject].ends[1].node < Model::kSwitches;
}

void Properties::check_sound(std::string_view scope, const std::string& status, const std::set<Fault>& faults,
                             const std::function<bool(Fault)>& hurts_it) {
  for (const Fault fault : faults) {
    if (!hurts_it(fault)) continue;
    if (status == "ok")
      throw Violation("sound", fmt::format("{} is ok, despite: {}", scope, describe(cluster_.model, fault)));
    ++coverage_["a fault kept a scope from being ok"];
  }
}

void Properties::check_agreed(std::string_view scope, const std::map<std::string, std::string>& statuses) {
  if (cluster_.exporter->main().latest().world != world_) return;  // A route has read anew, so they may differ.
  for (const auto& [view, status] : statuses) {
    if (status != statuses.begin()->second)
      throw Violation("agreed", fmt::format("{}: {} says {}, and {} says {}", scope, statuses.begin()->first,
                                            statuses.begin()->second, view, status));
  }
  ++coverage_["views agreed on " + statuses.begin()->second];
}

// A host's link is worth a warning only while its other link is up, or was when the exporter last looked.
void Properties::check_that_host_is_alive(Fault fault) {
  if (!lately_alone_.contains(fault.subject))
    throw Violation("quiet", "a warning, though its host is off: " + describe(cluster_.model, fault));
  ++coverage_["a live host's dead link was a warning"];
}

void Properties::check_quiet(const Json& verdict) {
  std::set<std::string> listed;
  for (const Json& finding : verdict.at("findings")) {
    const auto fault = atlas_.fault_meant_by(finding);
    const bool may_expire = fault && fault->is_of_cable() && maybe_forgotten_.contains(fault->subject);
    // A finding stays with its port. At another port the cable has to show its fault anew.
    const bool has_moved = fault && fault->is_of_cable() &&
                           std::ranges::none_of(cluster_.model.cables[fault->subject].ends, [&](Socket end) {
                             return finding.at("port") == end.port &&
                                    finding.at("guid") == format_guid(cluster_.model.nodes[end.node].guid);
                           });
    if (fault && faults_.contains(*fault) && !may_expire && !has_moved && !Atlas::is_outdated(finding, cluster_.model))
      cluster_.seen.insert(*fault);
    const bool is_new = !listed_.contains(*listed.insert(key_of(finding)).first);
    if (finding.at("severity") == "info" || !is_new) continue;
    // This is said when all switches in reach ignore PerfMgt, and our own leaf is always in reach.
    if (finding.at("check") == "counters_unreachable" && lately_.contains({dead_switch, Model::kOwnLeaf})) continue;
    if (fault && fault->kind == down && !hurts_everything(*fault)) check_that_host_is_alive(*fault);
    // Counters tell of the past, however late they are read.
    const bool is_counted = fault && (fault->kind == noisy || fault->kind == flapping);
    if (!fault || !(is_counted ? ever_ : lately_).contains(*fault))
      throw Violation("quiet", fmt::format("{}: {}", finding.at("check").get<std::string>(),
                                           finding.at("summary").get<std::string>()));
    ++coverage_["raised " + finding.at("check").get<std::string>()];
  }
  // A restart can bring back what was last stored, so nothing is struck off until that is up to date.
  if (cluster_.disk == Disk::healthy && verdict.at("conclusive")) listed_.clear();
  listed_.merge(listed);
}

void Properties::check_job(unsigned job) {
  const std::string status = json_of("findings", {{"nodes", nodes_of_job(job)}}).at("status");
  check_sound(nodes_of_job(job), status, cluster_.seen, [&](Fault fault) { return hurts(fault, job, job + 1); });
  const Json jobs = json_of("jobs");
  if (!jobs.at("jobs_known")) return;
  check_agreed(nodes_of_job(job), {{"findings?nodes", status},
                                   {"findings?job", json_of("findings", {{"job", std::to_string(job)}}).at("status")},
                                   {"jobs", jobs.at("jobs").at(job - 1).at("status")}});
}

void Properties::check_cable(std::size_t index) {
  const Socket end = cluster_.model.cables[index].ends[0];
  const std::string place = fmt::format("{}/{}", format_guid(cluster_.model.nodes[end.node].guid), end.port);
  const std::string status = json_of("findings", {{"nodes", place}}).at("status");
  check_sound(place, status, cluster_.seen, [&](Fault fault) {
    return fault.kind == no_manager || fault.subject == (fault.is_of_cable() ? index : end.node);
  });
  const Json places = json_of("places", {{"match", place}}).at("places");
  if (!places.empty()) check_agreed(place, {{"findings?nodes", status}, {"places", places.at(0).at("status")}});
}

// A path can be broken besides, but it is never better than its two ends.
void Properties::check_path(unsigned host) {
  const Json path = json_of("path", {{"from", fmt::format("node{}", host)}, {"to", fmt::format("node{}", host + 1)}});
  if (path.is_null()) return;
  check_sound("the path", path.at("status"), cluster_.seen, [&](Fault fault) { return hurts(fault, host, host + 1); });
  const analysis::Status of_ends = app::status_of(json_of("findings", {{"nodes", nodes_of_job(host)}}));
  check_agreed("the path", {{"path", path.at("status")},
                            {"its exit code", kStatuses.at(app::exit_code_of(path))},
                            {"it with its ends", std::string(to_string(worse_of(app::status_of(path), of_ends)))}});
}

void Properties::check_new_event(const Json& event) {
  if (event.at("type") == "device_replaced") ++coverage_["told device_replaced"];
  if (event.at("type") != "finding_cleared") return;
  const std::string reason = event.at("reason");
  if (reason.empty()) throw Violation("truthful", "no reason: " + event.dump());
  ++coverage_["ended as " + reason];
  const auto fault = atlas_.fault_meant_by(event);
  if (reason == "repaired" && fault && faults_.contains(*fault))
    throw Violation("truthful", fmt::format("\"{}\", despite: {}", event.at("summary").get<std::string>(),
                                            describe(cluster_.model, *fault)));
}

void Properties::check_truthful(const Json& verdict) {
  if (std::exchange(cluster_.has_just_lost_events, false)) events_.clear();
  if (cluster_.disk != Disk::healthy) {
    is_behind_ = true;
    return;
  }
  const bool was_behind = std::exchange(is_behind_, false);  // Its new events are then of earlier states of the model.
  const Json answer = json_of("events");
  std::multiset<std::string> events;
  std::map<std::string, int> balance;
  std::map<std::string, int> may_be_repeats;
  std::map<std::string, std::string> told;
  for (const Json& event : answer.at("events")) {
    const std::string type = event.at("type");
    const auto text = events.insert(event.at("time").get<std::string>() + event.at("summary").get<std::string>());
    if (!events_.contains(*text) && !was_behind) check_new_event(event);
    // A finding is raised again when it gets worse, as a host's link does once the host is seen to be alive.
    if (type == "finding_raised" && text->find("while the host is alive") != std::string::npos)
      ++may_be_repeats[key_of(event)];
    told[key_of(event)] += "\n    " + *text;
    if (type.starts_with("finding_")) balance[key_of(event)] += type == "finding_raised" ? 1 : -1;
    if (type == "device_vanished" || type == "device_returned")
      balance["the absence of " + event.at("guid").get<std::string>()] += type == "device_vanished" ? 1 : -1;
  }
  for (const std::string& earlier : events_) {
    if (!events.contains(earlier)) throw Violation("truthful", "this event is lost: " + earlier);
  }
  events_ = std::move(events);
  // Until the daemon's first discovery succeeds, a check beside it writes the events, of findings that it has yet to
  // see.
  if (world_->topology_is_remembered) return;
  if (cluster_.has_lost_memory || cluster_.has_lost_events || cluster_.exporter->main().latest().world != world_)
    return;
  for (const Json& finding : verdict.at("findings")) --balance[key_of(finding)];
  for (const auto& [subject, count] : balance) {
    // An absence also ends without an event, when the device is forgotten or replaced.
    const bool is_absence = subject.starts_with("the absence");
    if (count < 0 || (!is_absence && count > may_be_repeats[subject]))
      throw Violation("truthful", fmt::format("the events of {} are off by {}:{}", subject, count, told[subject]));
  }
  ++coverage_["events added up"];
}

// The checks skip calm links. They must come to the same report when no link counts as calm.
void Properties::check_that_calm_links_hide_nothing() {
  const analysis::Situation situation = cluster_.exporter->main().latest();
  state::World restless = *situation.world;
  for (auto& record : restless.devices) {
    if (!record || record->calm_ports.none()) continue;
    auto copy = std::make_shared<state::DeviceRecord>(*record);
    copy->calm_ports.reset();
    record = std::move(copy);
    ++coverage_["calm links were skipped"];
  }
  const auto outcome = [](const state::World& world, const std::vector<Finding>& standing) {
    const analysis::Report report = analysis::diagnose(world, {}, standing);
    Json lines{{"ran", report.ran}, {"unread", report.gaps.devices.size()}};
    for (const Finding& finding : report.standing()) lines["findings"].push_back(api::finding_json(finding));
    for (const auto& [finding, reason, successor] : report.ended)
      lines["ended"].push_back({finding.check, finding.place.describe(), to_string(reason)});
    return lines;
  };
  for (const std::vector<Finding>& standing : {std::vector<Finding>(), earlier_findings_}) {
    const Json brief = outcome(*situation.world, standing);
    if (const Json whole = outcome(restless, standing); brief != whole)
      throw Violation("agreed", fmt::format("without calm links {}, and with them {}", brief.dump(), whole.dump()));
  }
  earlier_findings_ = situation.report->standing();
}

void Properties::check_reading(const std::string& metrics) {
  check_that_calm_links_hide_nothing();
  check_sound("the first scrape", status_in_metrics(metrics), cluster_.seen,
              [&](Fault fault) { return hurts_everything(fault); });
  Json verdict;
  api::add_verdict(verdict = Json::object(), analysis::Judge(cluster_.exporter->main().latest()).judge());
  check_quiet(verdict);
}

void Properties::check(const std::string& metrics, unsigned choice) {
  world_ = cluster_.exporter->main().latest().world;
  const Json verdict = json_of("findings");
  const std::string status = verdict.at("status");
  std::map<std::string, std::string> views{{"findings", status},
                                           {"exit code", kStatuses.at(app::exit_code_of(verdict))},
                                           {"metrics", status_in_metrics(metrics)}};
  if (const Json work = json_of("cables", {{"work_list", "1"}}); !work.is_null())
    views["work list"] = work.at("status");
  check_agreed("everything", views);
  const auto hurts_all = [&](Fault fault) { return hurts_everything(fault); };
  check_sound("everything", status, cluster_.seen, hurts_all);
  check_quiet(verdict);
  check_truthful(verdict);

  world_ = cluster_.exporter->main().latest().world;
  const unsigned pick = choice / 8;
  if (choice % 8 < 3) check_job(1 + pick % kJobs);
  if (choice % 8 == 3) check_path(1 + pick % (Model::kComputeHosts - 1));
  if (choice % 8 == 4 && cluster_.disk == Disk::healthy)
    check_sound("a check beside the daemon", kStatuses.at(cluster_.run_check()), cluster_.stored, hurts_all);
  if (choice % 8 > 4 && !cluster_.seen.empty()) {
    const Fault fault = *std::next(cluster_.seen.begin(), pick % cluster_.seen.size());
    check_cable(fault.is_of_cable() ? fault.subject : pick % cluster_.model.cables.size());
  }

  if (cluster_.disk != Disk::healthy) return;
  cluster_.stored = cluster_.seen;
  if (verdict.at("conclusive") && world_->time - world_->topology->started_at < 1s) {
    lately_ = faults_;
    std::erase_if(lately_alone_, [&](std::size_t cable) { return !faults_.contains({down, cable}); });
  }
}

void Properties::check_that_faults_are_noticed() {
  // A slow link can be a slower adapter, which shows only against a past. Flapping is slow, after its first burst.
  check_sound("everything", json_of("findings").at("status"), faults_, [&](Fault fault) {
    const bool needs_link = fault.is_of_cable() && fault.kind != down;
    // A crossed rail shows only against like hosts, and those may be off.
    if (fault.kind == crossed &&
        std::ranges::any_of(faults_, [](Fault any) { return any.kind == down || any.kind == dead_switch; }))
      return false;
    if (needs_link && (faults_.contains({down, fault.subject}) || fault.kind == flapping)) return false;
    return hurts_everything(fault) && (fault.kind != slow || cluster_.model.cables[fault.subject].is_narrow);
  });
}

void Properties::check_live() {
  if (const Json verdict = json_of("findings"); verdict.at("status") != "ok")
    throw Violation("live", verdict.at("findings").dump() + verdict.at("doubts").dump());
}

}  // namespace ibx::simulation
