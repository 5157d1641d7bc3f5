#include "infiniband_exporter/analysis/checks.h"

// What the latest round over the forwarding tables has found.
namespace ibx::analysis::checks {
namespace {

void report_route_faults(const Scene& scene, CheckResult& result, const std::vector<RouteReport::Fault>& faults) {
  // Faults can hide behind a table that was not read.
  if (scene.world.routes->unread.empty()) result.examined_everywhere();
  for (const auto& [place, evidence, adapters] : faults) result.fault(place, evidence).also_at = adapters;
}

}  // namespace

void route_broken(const Scene& scene, CheckResult& result) {
  report_route_faults(scene, result, scene.world.routes->dead_ends);
}

void credit_loop(const Scene& scene, CheckResult& result) {
  const RouteReport& routes = *scene.world.routes;
  if (routes.why_no_loops.empty()) return report_route_faults(scene, result, routes.credit_loops);
  result.skip = {.reason = routes.why_no_loops};
  if (routes.dead_ends.empty() && !routes.may_loop) result.end({}, EndReason::retired);
}

void routes_uneven(const Scene& scene, CheckResult& result) {
  if (scene.world.routes->dead_ends.empty()) report_route_faults(scene, result, scene.world.routes->uneven_uplinks);
}

}  // namespace ibx::analysis::checks
