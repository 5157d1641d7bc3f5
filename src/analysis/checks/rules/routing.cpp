#include "infiniband_exporter/analysis/checks/table.h"

// What the latest round over the forwarding tables has found.
namespace ibx::analysis::checks {
namespace {

void report_route_faults(const CheckContext& context, CheckResult& result,
                         const std::vector<RouteReport::Fault>& faults) {
  // Faults can hide behind a table that was not read.
  if (context.world.reading<RouteReport>()->unread.empty()) result.examined_everywhere();
  for (const auto& [place, evidence, adapters] : faults) result.fault(place, evidence).also_at = adapters;
}

}  // namespace

void route_broken(const CheckContext& context, CheckResult& result) {
  report_route_faults(context, result, context.world.reading<RouteReport>()->dead_ends);
}

void credit_loop(const CheckContext& context, CheckResult& result) {
  const RouteReport& routes = *context.world.reading<RouteReport>();
  if (routes.why_no_loops.empty()) return report_route_faults(context, result, routes.credit_loops);
  result.skip = {.reason = routes.why_no_loops};
  if (routes.dead_ends.empty() && !routes.may_loop) result.end({}, EndReason::retired);
}

void routes_uneven(const CheckContext& context, CheckResult& result) {
  if (context.world.reading<RouteReport>()->dead_ends.empty())
    report_route_faults(context, result, context.world.reading<RouteReport>()->uneven_uplinks);
}

}  // namespace ibx::analysis::checks
