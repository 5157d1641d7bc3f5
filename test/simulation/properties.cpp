#include "simulation/properties.h"

#include "infiniband_exporter/analysis/verdict/answers.h"

namespace ibx::simulation {
namespace {

using answers::Json;

Status status_in(const Json& verdict) { return verdict.at("status"); }
using enum Fault::Kind;

constexpr std::array kStatuses{"ok", "warning", "critical", "unknown"};

std::string key_of(const Json& finding) {
  return fmt::format("{} {}/{}", finding.at("check").get<std::string>(), finding.at("guid").get<std::string>(),
                     finding.at("port").dump());
}

// A switch has no route to a live adapter, or one into a port that is down.
bool has_dead_route(const Model& model) {
  const std::vector<bool> is_reached = model.find_reachable();
  for (NodeIndex target = Model::kSwitches; target < model.nodes.size(); ++target) {
    for (NodeIndex at = 0; at < Model::kSwitches && is_reached[target]; ++at) {
      const auto exit = model.nodes[at].table.find(model.nodes[target].lid);
      if (is_reached[at] && (exit == model.nodes[at].table.end() || !model.peer_of({at, exit->second}))) return true;
    }
  }
  return false;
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
    // That finding stays with its port, whichever cable comes there next.
    if (cable.times_down >= 3) flapped_at_.insert(cable.ends[0]);
    if (flapped_at_.contains(cable.ends[0])) ever_.insert({flapping, index});
  }
  for (const Fault fault : faults_) {
    const NodeIndex adapter = fault.kind == down ? model.cables[fault.subject].ends[1].node : 0;
    if (adapter < Model::kFirstRail) continue;
    const std::size_t other = (adapter - Model::kFirstRail) % 2 == 0 ? fault.subject + 1 : fault.subject - 1;
    if (!faults_.contains({down, other})) lately_alone_.insert(fault.subject);
  }
  had_dead_route_ = had_dead_route_ || has_dead_route(model);
  if (!model.cables.front().is_active) lately_.insert({down, 0});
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

// A host that is off is no fault of the fabric. The first cable is that of this host, which is always on.
bool Properties::hurts_everything(Fault fault) const {
  return fault.kind != down || fault.subject == 0 ||
         cluster_.model.cables[fault.subject].ends[1].node < Model::kSwitches;
}

void Properties::check_sound(std::string_view scope, const std::string& status, const std::set<Fault>& faults,
                             const std::function<bool(Fault)>& hurts_it) {
  for (const Fault fault : faults) {
    if (!hurts_it(fault)) continue;
    if (status == "ok")
      throw Violation("sound", fmt::format("{} is ok, despite: {}", scope, describe(cluster_.model, fault)));
    ++cases_["a fault kept a scope from being ok"];
  }
}

void Properties::check_agreed(std::string_view scope, const std::map<std::string, std::string>& statuses) {
  if (cluster_.exporter->main().latest().world != world_) return;  // A route has read anew, so they may differ.
  for (const auto& [view, status] : statuses) {
    if (status != statuses.begin()->second)
      throw Violation("agreed", fmt::format("{}: {} says {}, and {} says {}", scope, statuses.begin()->first,
                                            statuses.begin()->second, view, status));
  }
  ++cases_["views agreed on " + statuses.begin()->second];
}

// A host's link is worth a warning only while its other link is up, or was when the exporter last looked.
void Properties::check_that_host_is_alive(Fault fault) {
  if (!lately_alone_.contains(fault.subject))
    throw Violation("quiet", "a warning, though its host is off: " + describe(cluster_.model, fault));
  ++cases_["a live host's dead link was a warning"];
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
    // Until a manager has run, the routes stay as they were when a cable is pulled or moved.
    if (finding.at("check") == "route_broken" && (lately_.contains({no_manager}) || had_dead_route_)) continue;
    // This host's link waits for the manager after it has been down.
    if (finding.at("check") == "port_initializing" && lately_.contains({down, 0})) continue;
    if (fault && fault->kind == down && !hurts_everything(*fault)) check_that_host_is_alive(*fault);
    // Counters tell of the past, however late they are read.
    const bool is_counted = fault && (fault->kind == noisy || fault->kind == flapping);
    if (!fault || !(is_counted ? ever_ : lately_).contains(*fault))
      throw Violation("quiet", fmt::format("{}: {}", finding.at("check").get<std::string>(),
                                           finding.at("summary").get<std::string>()));
    ++cases_["raised " + finding.at("check").get<std::string>()];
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
  const Status of_ends = status_in(json_of("findings", {{"nodes", nodes_of_job(host)}}));
  check_agreed("the path",
               {{"path", path.at("status")},
                {"its exit code", kStatuses.at(static_cast<std::size_t>(status_in(path)))},
                {"it with its ends", std::string(to_string(analysis::worse_of(status_in(path), of_ends)))}});
}

void Properties::check_new_event(const Json& event) {
  if (event.at("type") == "device_replaced") ++cases_["told device_replaced"];
  if (event.at("type") != "finding_cleared") return;
  const std::string reason = event.at("reason");
  if (reason.empty()) throw Violation("truthful", "no reason: " + event.dump());
  ++cases_["ended as " + reason];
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
  std::map<std::string, std::string> reported;
  for (const Json& event : answer.at("events")) {
    const std::string type = event.at("type");
    const auto text = events.insert(event.at("time").get<std::string>() + event.at("summary").get<std::string>());
    if (!events_.contains(*text) && !was_behind) check_new_event(event);
    // A finding is raised again when it gets worse, as a host's link does once the host is seen to be alive.
    if (type == "finding_raised" && text->find("while the host is alive") != std::string::npos)
      ++may_be_repeats[key_of(event)];
    reported[key_of(event)] += "\n    " + *text;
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
      throw Violation("truthful", fmt::format("the events of {} are off by {}:{}", subject, count, reported[subject]));
  }
  ++cases_["events added up"];
}

// The checks skip calm links, and devices of which nothing is new. They must come to the same report without that.
void Properties::check_that_skipped_links_hide_nothing() {
  const analysis::Snapshot snapshot = cluster_.exporter->main().latest();
  state::World changed = *snapshot.world;
  for (auto& record : changed.devices) {
    if (!record || record->unchanged_ports.none()) continue;
    auto copy = std::make_shared<state::DeviceRecord>(*record);
    copy->unchanged_ports.reset();
    record = std::move(copy);
    ++cases_["calm links were skipped"];
  }
  const auto outcome = [&](const state::World& world, const std::vector<Finding>& standing) {
    const analysis::Report report = analysis::diagnose(world, {}, standing, {.audit = snapshot.report->audit});
    Json lines{{"ran", report.ran}, {"unread", report.coverage_table.gaps.size()}};
    for (const Finding& finding : report.standing()) lines["findings"].push_back(analysis::answer_of(finding));
    for (const auto& [finding, reason, successor] : report.ended)
      lines["ended"].push_back({finding.check, finding.place.describe(), to_string(reason)});
    return lines;
  };
  for (const std::vector<Finding>& standing : {std::vector<Finding>(), earlier_findings_}) {
    const Json brief = outcome(*snapshot.world, standing);
    if (const Json whole = outcome(changed, standing); brief != whole)
      throw Violation("agreed", fmt::format("without calm links {}, and with them {}", brief.dump(), whole.dump()));
  }
  earlier_findings_ = snapshot.report->standing();
  const analysis::Report whole =
      analysis::diagnose(*snapshot.world, {}, earlier_findings_, {.audit = snapshot.report->audit});
  const auto counts = &analysis::BasicTallies<std::uint8_t>::counts;
  if (!std::ranges::equal(whole.coverage_table.by_device, snapshot.report->coverage_table.by_device, {}, counts,
                          counts))
    throw Violation("agreed", "a pass that left devices out has another coverage than a whole one");
  for (const Finding& finding : whole.findings) {
    if (finding.check == "cable_alarm" && std::ranges::count(earlier_findings_, finding.key(), &Finding::key) == 0)
      throw Violation("agreed", "a pass that left devices out has missed " + finding.place.describe());
  }
}

void Properties::check_reading(const std::string& metrics) {
  check_that_skipped_links_hide_nothing();
  check_sound("the first scrape", status_in_metrics(metrics), cluster_.seen,
              [&](Fault fault) { return hurts_everything(fault); });
  check_quiet(analysis::answer_of(analysis::Judge(cluster_.exporter->main().latest()).judge()));
}

// A plain `check` reads no optics, and has to say so.
void Properties::check_beside_daemon() {
  const Json verdict = cluster_.run_check();
  const bool skips_optics = std::ranges::count(verdict.at("not_checked"), Json("optics")) > 0;
  check_sound("a check beside the daemon", verdict.at("status"), cluster_.stored,
              [&](Fault fault) { return hurts_everything(fault) && !(fault.kind == dim && skips_optics); });
}

void Properties::check(const std::string& metrics, unsigned choice) {
  world_ = cluster_.exporter->main().latest().world;
  const Json verdict = json_of("findings");
  const std::string status = verdict.at("status");
  std::map<std::string, std::string> views{{"findings", status},
                                           {"exit code", kStatuses.at(static_cast<std::size_t>(status_in(verdict)))},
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
  if (choice % 8 == 4 && cluster_.disk == Disk::healthy) check_beside_daemon();
  if (choice % 8 > 4 && !cluster_.seen.empty()) {
    const Fault fault = *std::next(cluster_.seen.begin(), pick % cluster_.seen.size());
    check_cable(fault.is_of_cable() ? fault.subject : pick % cluster_.model.cables.size());
  }

  if (cluster_.disk != Disk::healthy) return;
  cluster_.stored = cluster_.seen;
  if (verdict.at("conclusive") && world_->time - world_->topology->started_at < 1s) {
    lately_ = faults_;
    had_dead_route_ = false;
    std::erase_if(lately_alone_, [&](std::size_t cable) { return !faults_.contains({down, cable}); });
  }
}

void Properties::check_that_faults_are_noticed() {
  const Json verdict = json_of("findings");
  std::set<Fault> reported;
  for (const Json& finding : verdict.at("findings")) {
    if (const auto fault = atlas_.fault_meant_by(finding)) reported.insert(*fault);
  }
  for (const Fault fault : visible_faults_of(cluster_.model)) {
    // link_flapping takes the place of link_errors.
    if (fault.kind == noisy && reported.contains({flapping, fault.subject})) continue;
    if (!reported.contains(fault)) throw Violation("sound", "no finding for: " + describe(cluster_.model, fault));
    ++cases_["a fault that the model shows had its finding"];
    if (!fault.is_of_cable() || !maybe_forgotten_.contains(fault.subject)) cluster_.seen.insert(fault);
  }
  // A slow link can be a slower adapter, which shows only against a past. Flapping is slow, after its first burst.
  check_sound("everything", verdict.at("status"), faults_, [&](Fault fault) {
    const bool needs_link = fault.is_of_cable() && fault.kind != down;
    // A crossed rail shows only against similar hosts, and those may be off.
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
