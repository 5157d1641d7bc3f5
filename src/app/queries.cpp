#include "infiniband_exporter/app/queries.h"

#include "infiniband_exporter/analysis/paths.h"
#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {
namespace {

constexpr Duration kOldestLoad = 2min;  // A path is wanted at once, and not after a sweep.

Result<std::string> nodes_of_job(const std::string& id, Observer& observer) {
  if (!observer.latest().world->watch.reads_jobs) return fail("a job's nodes are known only with --collector.slurm");
  const auto find = [&]() -> std::string {
    const auto map = observer.latest().jobs.map;
    const Job* job = map ? map->find_running(id) : nullptr;
    return job != nullptr ? job->nodes : "";
  };
  if (find().empty()) observer.refresh(SourceId::jobs);  // It may have just begun.
  if (std::string nodes = find(); !nodes.empty()) return nodes;
  const analysis::Situation situation = observer.latest();
  if (const auto doubt = situation.jobs.doubt(*situation.world))
    return fail(Error{doubt->message, Error::Cause::unavailable});
  return fail("no job {} is running; for one that has ended, try events --job={}", id, id);
}

Result<std::string> findings(const QueryContext& context) {
  std::string nodes = context.request.parameter("nodes");
  if (const std::string job(trim(context.request.parameter("job"))); !job.empty()) {
    const auto of_job = nodes_of_job(job, context.observer);
    if (!of_job) return fail(of_job.error());
    nodes += (nodes.empty() ? "" : ",") + *of_job;
  }
  const analysis::Situation situation = context.observe(kStaleAfter);
  analysis::Judge judge(situation);
  return (nodes.empty() ? analysis::Scope() : judge.scope_of(nodes)).map([&](const analysis::Scope& scope) {
    return api::findings_json(situation, judge.judge(scope), context.clock.now());
  });
}

Result<std::string> host(const QueryContext& context) { return api::host_json(*context.observe(kStaleAfter).world); }
Result<std::string> jobs(const QueryContext& context) { return api::jobs_json(context.observe(kStaleAfter)); }

Result<std::string> events(const QueryContext& context) {
  const web::Request& request = context.request;
  return api::events_json(
      {request.parameter("since"), request.parameter("until"), request.parameter("match"), request.parameter("job")},
      context.observer.events(!context.is_main_observer), context.clock.wall(context.clock.now()));
}

Result<std::string> cables(const QueryContext& context) {
  const analysis::Situation situation = context.observe(kStaleAfter);
  const std::string match = context.request.parameter("match");
  const std::size_t limit =
      parse_decimal(context.request.parameter("limit")).value_or(std::numeric_limits<std::size_t>::max());
  return context.request.parameter("work_list").empty() ? api::cables_json(*situation.world, match, limit)
                                                        : api::work_list_json(situation, match);
}

Result<std::string> places(const QueryContext& context) {
  return api::places_json(context.observe(kOldestLoad), context.request.parameter("match"));
}

Result<std::string> path(const QueryContext& context) {
  const analysis::Situation situation = context.observe(kOldestLoad);
  const state::World& world = *situation.world;
  auto planned = api::require_fabric(world).and_then([&] {
    return analysis::choose_traces(world, context.request.parameter("from"), context.request.parameter("to"));
  });
  if (!planned) return fail(planned.error());
  return context.observer.router()
      .and_then([&](sources::Router* router) { return router->trace(*world.topology, std::move(*planned)); })
      .map([&](const Traces& traces) { return api::paths_json(situation, traces, context.clock.now()); });
}

Result<std::string> routes(const QueryContext& context) {
  const auto world = context.observe(kOldestLoad).world;
  const auto index = api::require_fabric(*world).and_then(
      [&] { return analysis::find_switch(*world, context.request.parameter("switch")); });
  if (!index) return fail(index.error());
  return context.observer.router()
      .and_then([&](sources::Router* router) { return router->read_table(*world->topology, *index); })
      .map([&](const std::vector<std::uint8_t>& table) { return api::routes_json(*world->topology, *index, table); });
}

}  // namespace

const Query* find_query(std::string_view name) {
  static const std::map<std::string_view, Query> queries{{"findings", findings}, {"host", host},     {"jobs", jobs},
                                                         {"events", events},     {"cables", cables}, {"path", path},
                                                         {"routes", routes},     {"places", places}};
  const auto found = queries.find(name);
  return found != queries.end() ? &found->second : nullptr;
}

}  // namespace ibx::app
