// All forwarding tables.
#include <thread>

#include "infiniband_exporter/analysis/layout/route_audit.h"
#include "infiniband_exporter/app/source.h"
#include "infiniband_exporter/sources/routes/router.h"

namespace ibx::app {
namespace {

class RoutingSource final : public Source {
 public:
  explicit RoutingSource(const Wiring& wiring)
      : wiring_(wiring), router_(wiring.service, /*is_paced=*/!wiring.seams.is_stepped) {}

  Duration read(const Cancelled& cancelled) override {
    const Clock& clock = wiring_.seams.clock;
    const bool is_due = clock.now() >= due_ || (has_fabric_changed_ && clock.now() >= rested_at_);
    if (!is_due || !wiring_.world()->fabric_is_current()) return kShortestRest;
    has_fabric_changed_ = false;
    RouteReport report = read_round(cancelled);
    for (unsigned rounds = 1; !report.is_settled && rounds < kMostRounds && !cancelled(); ++rounds) {
      // A larger fabric takes longer to read, and its manager longer to route.
      const Time until = Steady::now() + std::clamp<Duration>(report.reading_took, 2s, 1min);
      while (Steady::now() < until && !cancelled() && !wiring_.seams.is_stepped) std::this_thread::sleep_for(50ms);
      report = read_round(cancelled);
    }
    if (cancelled()) return kShortestRest;
    rested_at_ = clock.now() + std::max<Duration>(10s, 5 * report.reading_took);
    due_ = clock.now() + wiring_.config.intervals.at("routing");
    if (!report.is_settled || !report.unread.empty() || !report.dead_ends.empty() || report.may_loop)
      due_ = std::min(due_, rested_at_);
    // Hosts that come and go can unsettle round after round. Where no flag has asked for routes, the last round that
    // settled holds until it is overdue.
    if (!report.is_settled && wiring_.config.interests[Subject::routes] == Interest::by_default) return kShortestRest;
    report.time = clock.now();
    wiring_.tracker.update([&](state::Store& store) { store.put(std::move(report)); });
    return kShortestRest;
  }

  // Hosts come and go all day, and change little of the routes.
  void notice(const std::vector<Event>& events) override {
    for (const Event& event : events) {
      const bool is_news_of_fabric =
          event.check.empty() && event.type != event_type::kExporterStarted && !event.place.is_in_a_host();
      const bool is_of_host = event.place.port ? !event.place.peer_is_switch : false;
      if (is_news_of_fabric && !is_of_host) has_fabric_changed_ = true;
    }
  }

 private:
  static constexpr unsigned kMostRounds = 3;

  // A fault counts once two rounds in a row have read the same tables. Until then the manager may be at work.
  RouteReport read_round(const Cancelled& cancelled) {
    const Time started = Steady::now();
    std::shared_ptr<const Topology> topology = wiring_.world()->topology;
    ForwardingTables tables;
    std::map<Guid, std::size_t> digests;
    for (DeviceIndex index = 0; index < topology->devices.size() && !cancelled(); ++index) {
      const Device& device = topology->devices[index];
      if (!device.is_switch()) continue;
      if (auto table = router_.read_table(*topology, index)) {
        digests[device.guid] = std::hash<std::string>()(std::string(table->begin(), table->end()));
        tables[device.guid] = std::move(*table);
      }
    }
    const Time read_at = Steady::now();
    topology = wiring_.world()->topology;
    analysis::RouteAudit audit = analysis::audit_routes(*topology, tables);
    const Duration analysis_took = Steady::now() - read_at;

    const bool is_repeated = std::exchange(earlier_digests_, digests) == digests;
    RouteReport report{.is_settled = false};
    if (!audit.has_faults() || (is_repeated && topology_is_right(*topology, audit))) {
      const auto levels = count_service_levels(*topology, audit.credit_loop);
      const bool is_on_one_lane = levels && *levels <= 1;
      if (!is_on_one_lane) audit.credit_loop.clear();
      report = analysis::report_routes(*topology, audit);
      report.may_loop = !levels;
      if (!is_on_one_lane)
        report.why_no_loops =
            levels ? "the routes use several service levels" : "the manager does not report the routes' service levels";
    }
    report.tables = tables.size();
    report.reading_took = read_at - started;
    report.analysis_took = analysis_took;
    return report;
  }

  // A new cable, or a host that has just left, would look like a dead end. Of many, the first ones are checked.
  bool topology_is_right(const Topology& topology, const analysis::RouteAudit& audit) {
    constexpr std::size_t kMostChecked = 256;
    std::set<DeviceIndex> targets;
    std::set<std::pair<DeviceIndex, std::uint8_t>> ports;
    for (const analysis::RouteAudit::DeadEnd& end : audit.dead_ends) {
      if (targets.size() < kMostChecked && targets.insert(end.to).second &&
          !router_.is_active_at_its_lid(topology, end.to))
        return false;
      const bool asks_port = end.ending == Trace::Ending::dead_port && ports.size() < kMostChecked;
      if (asks_port && ports.emplace(end.at, end.port).second && router_.has_link(topology, end.at, end.port))
        return false;
    }
    return true;
  }

  // Routing engines such as lash break a ring by giving its paths different service levels, and so different lanes.
  // None if the manager does not answer.
  std::optional<std::size_t> count_service_levels(const Topology& topology,
                                                  const std::vector<analysis::RouteAudit::Turn>& ring) {
    std::set<unsigned> levels;
    for (const analysis::RouteAudit::Turn& turn : ring) {
      const auto level = router_.service_level(topology, topology.devices[turn.from].lid, turn.lid);
      if (!level) return std::nullopt;
      levels.insert(*level);
    }
    return levels.size();
  }

  const Wiring& wiring_;
  sources::Router router_;
  std::map<Guid, std::size_t> earlier_digests_;
  Time due_ = Time::min();
  Time rested_at_ = Time::min();
  std::atomic<bool> has_fabric_changed_ = false;
};

std::unique_ptr<Source> make_routing_source(const Wiring& wiring) {
  return wiring.service && wiring.world()->watch.reads_whole(Subject::routes) ? std::make_unique<RoutingSource>(wiring)
                                                                              : nullptr;
}

}  // namespace

SourceSpec routing_source() {
  return {"routing", make_routing_source, 1h, "How often the daemon reads all tables, if nothing changes"};
}

}  // namespace ibx::app
