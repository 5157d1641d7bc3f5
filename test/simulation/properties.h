#pragma once

#include <stdexcept>

#include "simulation/cluster.h"
#include "simulation/history.h"

namespace ibx::simulation {

// Holds the daemon's answers against the model. docs/architecture.md lists the properties. Each method throws a
// Violation.
class Properties {
 public:
  Properties(Cluster& cluster, Cases& cases) : cluster_(cluster), cases_(cases) {}

  // Call it when the model has changed, and before the exporter looks.
  void note_truth();
  // For the first scrape after a change, which the exporter has had no time to follow up.
  void check_reading(const std::string& metrics);
  // `choice` picks the scopes that are judged besides everything.
  void check(const std::string& metrics, unsigned choice);
  // For when the exporter has had every chance to see what is wrong. Each fault that the model shows needs its finding.
  void check_that_faults_are_noticed();
  void check_live();

 private:
  answers::Json json_of(const std::string& route, const app::Parameters& parameters = {});
  bool hurts(Fault fault, unsigned first_host, unsigned last_host) const;
  bool hurts_everything(Fault fault) const;
  void check_that_host_is_alive(Fault fault);
  void check_quiet(const answers::Json& verdict);
  void check_sound(std::string_view scope, const std::string& status, const std::set<Fault>& faults,
                   const std::function<bool(Fault)>& hurts_it);
  void check_agreed(std::string_view scope, const std::map<std::string, std::string>& statuses);
  void check_that_skipped_links_hide_nothing();
  void check_beside_daemon();
  void check_job(unsigned job);
  void check_cable(std::size_t index);
  void check_path(unsigned host);
  void check_truthful(const answers::Json& verdict);
  void check_new_event(const answers::Json& event);

  Cluster& cluster_;
  Cases& cases_;
  Atlas atlas_;
  std::set<Fault> faults_;
  std::set<Fault> lately_;  // They have stood since the exporter last had the whole picture.
  std::set<Fault> ever_;
  std::map<std::size_t, Duration> down_since_;
  std::map<std::size_t, Socket> sockets_;

  std::set<std::size_t> down_alone_;       // Host cables that went down while their leaf was there.
  std::set<std::size_t> maybe_forgotten_;  // Those of them that have been down for long enough to expire.
  std::set<Socket> flapped_at_;
  bool had_dead_route_ = false;         // Lately.
  std::set<std::size_t> lately_alone_;  // Host cables that have been down while the host's other one was up.
  std::set<std::string> listed_;
  std::vector<Finding> earlier_findings_;
  std::shared_ptr<const state::World> world_;
  std::multiset<std::string> events_;
  bool is_behind_ = false;
};

}  // namespace ibx::simulation
