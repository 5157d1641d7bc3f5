#include "infiniband_exporter/app/queries.h"

#include "infiniband_exporter/analysis/paths.h"
#include "infiniband_exporter/api/csv.h"
#include "infiniband_exporter/api/directives.h"
#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/api/links.h"
#include "infiniband_exporter/app/explain.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/names.h"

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
  return fail(Error{sources::describe_missing_job(id)});
}

// The places in a parameter, and the nodes of the job that the request names.
Result<std::string> with_nodes_of_job(const QueryContext& context, std::string_view parameter) {
  std::string places = context.request.parameter(parameter);
  const std::string job(trim(context.request.parameter("job")));
  if (job.empty()) return places;
  return nodes_of_job(job, context.observer).map([&](const std::string& nodes) {
    return places.empty() ? nodes : places + "," + nodes;
  });
}

// What has lately happened to the links of these places, even if it is over.
std::vector<Event> recent_events(const QueryContext& context, const formats::Places& places) {
  using namespace event_type;
  const state::EventQuery query{.since = context.clock.wall(context.clock.now()) - 24h,
                                .matches = [&](const Place& place) { return places.touches(place); },
                                .types = {std::string(kLinkDown), std::string(kLinkBounced),
                                          std::string(kLinkRateChanged), std::string(kCableChanged)}};
  return context.observer.past(!context.is_main_observer).events(query).value_or(state::EventList()).events;
}

Result<std::string> findings(const QueryContext& context) {
  const auto nodes = with_nodes_of_job(context, "nodes");
  if (!nodes) return fail(nodes.error());
  const analysis::Situation situation = context.observe(kStaleAfter);
  analysis::Judge judge(situation);
  return (nodes->empty() ? analysis::Scope() : judge.scope_of(*nodes)).map([&](const analysis::Scope& scope) {
    return api::findings_json(situation, judge.judge(scope), context.clock.now(),
                              scope.places ? recent_events(context, *scope.places) : std::vector<Event>());
  });
}

// The log is private. It is neither stored nor logged.
Result<std::string> explain(const QueryContext& context) {
  const auto body = context.request.read_body(kLongestPastedLog);
  if (!body) return fail("{}; the explain command reads a log of any size", body.error().message);
  formats::JobLogReader reader;
  reader.feed(*body);
  reader.end_file();
  context.observe(1s);
  return explain_log(
      reader.log(), [&](std::string_view name) { return context.request.parameter(name); }, context.config,
      &context.observer);
}

Result<std::string> host(const QueryContext& context) { return api::host_json(*context.observe(kStaleAfter).world); }
Result<std::string> jobs(const QueryContext& context) { return api::jobs_json(context.observe(kStaleAfter)); }

Result<std::string> events(const QueryContext& context) {
  const web::Request& request = context.request;
  return api::events_json({request.parameter("since"), request.parameter("until"), request.parameter("match"),
                           request.parameter("job"), request.parameter("type")},
                          context.observer.past(!context.is_main_observer), context.clock.wall(context.clock.now()));
}

Result<api::Paging> paging_of(const web::Request& request) {
  return api::Paging::parse(request.parameter("sort"), request.parameter("offset"));
}

Result<std::string> links(const QueryContext& context) {
  const web::Request& request = context.request;
  const auto paging = paging_of(request);
  if (!paging) return fail(paging.error());
  context.observe(kOldestLoad);
  return api::links_json({request.parameter("since"), request.parameter("worst"), request.parameter("match"), *paging,
                          !request.parameter("history").empty()},
                         context.observer.past(!context.is_main_observer), context.clock);
}

std::vector<formats::SilenceRule> silence_rules(const QueryContext& context) {
  context.observer.fetch_memory();
  const analysis::Situation situation = context.observer.latest();
  std::vector<formats::SilenceRule> rules;
  for (const state::ActiveSilence& silence : *situation.world->silences) rules.push_back(silence.rule);
  return rules;
}

api::Operator operator_of(const QueryContext& context) {
  return {context.request.user, context.clock, state::known_devices(*context.observe(kOldestLoad).world),
          [&context](const state::DirectiveChange& change) { return context.observer.change_directives(change); }};
}

Result<std::string> silences(const QueryContext& context) {
  return api::silences_json(silence_rules(context), context.clock.wall(context.clock.now()));
}

Result<std::string> add_silence(const QueryContext& context) {
  const web::Request& request = context.request;
  return api::add_silence(operator_of(context),
                          {request.parameter("match"), request.parameter("checks"), request.parameter("for"),
                           request.parameter("until"), request.parameter("comment")});
}

Result<std::string> end_silence(const QueryContext& context) {
  return api::end_silence(operator_of(context), silence_rules(context), context.request.parameter("id"));
}

Result<std::string> forget(const QueryContext& context) {
  return api::forget_places(operator_of(context), context.request.parameter("match"),
                            context.request.parameter("comment"));
}

std::string cables_or_work_csv(const api::Json& list) {
  return list.contains("work") ? api::work_list_csv(list) : api::cables_csv(list);
}

Result<std::string> cables(const QueryContext& context) {
  const analysis::Situation situation = context.observe(kStaleAfter);
  const std::string match = context.request.parameter("match");
  auto paging = paging_of(context.request);
  if (!paging) return fail(paging.error());
  paging->limit = parse_decimal(context.request.parameter("limit")).value_or(paging->limit);
  return context.request.parameter("work_list").empty() ? api::cables_json(*situation.world, match, *paging)
                                                        : api::work_list_json(situation, match);
}

Result<std::string> places(const QueryContext& context) {
  return with_nodes_of_job(context, "match").map([&](const std::string& match) {
    return api::places_json(context.observe(kOldestLoad), match);
  });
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

std::span<const Query> all_queries() {
  static constexpr auto kQueries = std::to_array<Query>({
      {"findings", findings},
      {"host", host},
      {"jobs", jobs},
      {"events", events, api::events_csv},
      {"links", links, api::links_csv},
      {"cables", cables, cables_or_work_csv},
      {"path", path},
      {"routes", routes},
      {"places", places},
      {"silences", silences},
      {"silences", add_silence, nullptr, "POST", true},
      {"silences", end_silence, nullptr, "DELETE", true},
      {"forget", forget, nullptr, "POST", true},
      {"explain", explain, nullptr, "POST"},
  });
  return kQueries;
}

}  // namespace ibx::app
