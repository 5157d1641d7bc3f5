#include "infiniband_exporter/analysis/layout/paths.h"
#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/phrases.h"

namespace ibx::app {
namespace {

struct PathsAnswer {
  struct Hop {
    answers::Place place{};
    std::string rate{};
    std::optional<double> load{};
    std::optional<double> wait_ticks_per_second{};
    std::optional<double> wait_share{};
    std::optional<std::uint64_t> recent_errors{};
    bool bottleneck = false;
    std::vector<answers::Finding> findings{};
    IBX_JSON(place, rate, load, wait_ticks_per_second, wait_share, recent_errors, bottleneck, findings)
  };
  struct Alternative {
    answers::Place place{};
    std::string rate{};
    std::vector<answers::Finding> findings{};
    IBX_JSON(place, rate, findings)
  };
  struct Path {
    std::string from{};
    std::string to{};
    std::string from_guid{};
    std::string to_guid{};
    std::optional<Lid> to_lid{};
    bool complete = false;
    std::string problem{};
    std::vector<Hop> hops{};
    std::int64_t shortest_paths = 0;
    std::vector<Alternative> alternatives{};
    IBX_JSON(from, to, from_guid, to_guid, to_lid, complete, problem, hops, shortest_paths, alternatives)
  };
  struct End {
    std::string guid{};
    std::string name{};
    bool answers = false;
    std::optional<double> round_trip_seconds{};
    IBX_JSON(guid, name, answers, round_trip_seconds)
  };
  std::vector<Path> paths{};
  std::vector<End> ends{};
  double age_seconds = 0;
  answers::Verdict verdict{};
  IBX_JSON(paths, ends, age_seconds, verdict)
};

std::string rate_at(const Port* port) { return port != nullptr && port->rate.known() ? to_string(port->rate) : ""; }

PathsAnswer::Hop hop_answer(const state::World& world, const analysis::PathReview::Hop& hop) {
  const Port& port = *hop.port;
  PathsAnswer::Hop answer{.place = answers::Place::of(world.place_at(hop.device, port)),
                          .rate = rate_at(&port),
                          .load = world.load_of(hop.device, port),
                          .wait_share = world.wait_share_of(hop.device, port),
                          .bottleneck = hop.is_bottleneck};
  const state::PortRecord* sender = world.find_port(hop.device, port.number);
  if (sender != nullptr) answer.wait_ticks_per_second = sender->wait_ticks_per_second();
  for (const state::PortRecord* end : {sender, world.find_port(port.peer, port.peer_port)}) {
    const auto rise = end != nullptr ? end->trend.average(state::kErrorSlots, world.watch.window) : std::nullopt;
    if (rise) answer.recent_errors = answer.recent_errors.value_or(0) + rise->amount;
  }
  for (const Finding* finding : hop.findings) answer.findings.push_back(analysis::answer_of(*finding));
  return answer;
}

void add_review(const state::World& world, const analysis::PathReview& review, PathsAnswer::Path& path) {
  for (const analysis::PathReview::Hop& hop : review.hops) path.hops.push_back(hop_answer(world, hop));
  path.shortest_paths = std::llround(review.shortest_paths);
  std::map<Place::Key, PathsAnswer::Alternative> by_place;
  for (const Finding* finding : review.on_other_paths) {
    const Place& place = finding->place;
    const PathsAnswer::Alternative bare{answers::Place::of(place),
                                        rate_at(world.topology->find_port(place.guid, place.port.value_or(0)))};
    by_place.try_emplace(place.key(), bare).first->second.findings.push_back(analysis::answer_of(*finding));
  }
  for (auto& [key, alternative] : by_place) path.alternatives.push_back(std::move(alternative));
}

PathsAnswer paths_answer(const analysis::Snapshot& snapshot, const Traces& traces, Time now) {
  const state::World& world = *snapshot.world;
  const std::vector<Device>& devices = world.topology->devices;
  analysis::Judge judge(snapshot);
  const analysis::Verdict verdict = judge.judge({.paths = &traces});
  PathsAnswer answer{.age_seconds = analysis::age_in_seconds(world, now), .verdict = analysis::answer_of(verdict)};
  const auto add_path = [&](const Identity& from, const Identity& to, std::optional<Lid> lid,
                            const std::string& problem) {
    answer.paths.push_back({from.name, to.name, answers::guid_or_empty(from.guid), answers::guid_or_empty(to.guid), lid,
                            problem.empty(), problem});
  };
  for (const Trace& trace : traces.traces) {
    add_path(devices[trace.from], devices[trace.to], trace.lid, analysis::describe_problem(world, trace));
    add_review(world, analysis::review_path(world, judge.reach(), verdict, trace), answer.paths.back());
  }
  for (const AbsentRail& rail : traces.absent_rails) add_path(rail.from, rail.to, {}, analysis::describe_problem(rail));
  for (const auto& [index, round_trip] : traces.round_trips) {
    answer.ends.push_back({format_guid(devices[index].guid), devices[index].name, round_trip.has_value()});
    if (round_trip) answer.ends.back().round_trip_seconds = to_seconds(*round_trip);
  }
  return answer;
}

Result<PathsAnswer> answer_path(const QueryContext& context) {
  const analysis::Snapshot snapshot = context.observe(kOldestLoad);
  const state::World& world = *snapshot.world;
  auto planned = require_fabric(world).and_then(
      [&] { return analysis::choose_traces(world, context.parameter("from"), context.parameter("to")); });
  if (!planned) return fail(planned.error());
  return context.observer.router()
      .and_then([&](sources::Router* router) { return router->trace(*world.topology, std::move(*planned)); })
      .map([&](const Traces& traces) { return paths_answer(snapshot, traces, context.clock.now()); });
}

std::vector<std::string> hop_as_row(const PathsAnswer::Hop& hop) {
  std::string mark = hop.bottleneck ? "<- bottleneck" : "";
  for (const answers::Finding& finding : hop.findings) {
    const bool is_first = &finding == hop.findings.data();
    if (is_first) mark += hop.bottleneck ? ": " : "<- ";
    mark += is_first ? finding.check : ", " + finding.check;
  }
  return {"  " + hop.place.describe_near(),
          "-> " + hop.place.describe_far(),
          hop.rate,
          figure(hop.load, "load {:.0f}%", 100),
          hop.wait_share >= 0.0005 ? figure(hop.wait_share, "wait {:.1f}%", 100) : "",
          hop.recent_errors > 0U ? figure(hop.recent_errors, "errors {:.0f}") : "",
          mark};
}

std::string path_as_text(const PathsAnswer::Path& path) {
  std::string text = fmt::format("{} to {}", painted("1", path.from), painted("1", path.to));
  if (path.shortest_paths > 1)
    text += fmt::format(", by the tables; adaptive routing may use any of {} shortest paths", path.shortest_paths);
  Table rows{std::vector<std::string>(7)};
  std::ranges::transform(path.hops, std::back_inserter(rows), hop_as_row);
  const std::string table = aligned(rows);
  text += table.substr(table.find('\n'));
  if (!path.complete) text += painted("1;31", "  It ends in " + path.problem) + '\n';
  return text + '\n';
}

std::string paths_as_text(const PathsAnswer& answer) {
  std::string text;
  for (const PathsAnswer::Path& path : answer.paths) text += path_as_text(path);

  std::set<std::string> shown;
  const auto show = [&](std::string_view lead, const answers::Finding& finding) {
    const std::string line = fmt::format("{}: {}", finding.check, finding.summary);
    if (shown.insert(line).second) text += fmt::format("{}: {} {}\n", lead, to_string(finding.severity), line);
  };
  const auto show_all = [&](std::string_view lead, auto links_of_path) {
    for (const PathsAnswer::Path& path : answer.paths) {
      for (const auto& link : path.*links_of_path) {
        for (const answers::Finding& finding : link.findings) show(lead, finding);
      }
    }
  };
  show_all("On the way", &PathsAnswer::Path::hops);
  show_all("On another shortest path", &PathsAnswer::Path::alternatives);
  for (const answers::Finding& finding : answer.verdict.findings) {
    if (finding.severity > Severity::info) show("It can also be hurt by", finding);
  }
  for (const PathsAnswer::End& end : answer.ends) {
    if (end.round_trip_seconds) {
      text += fmt::format("{} answers this host in {:.2f} ms\n", end.name, *end.round_trip_seconds * 1e3);
    } else {
      text += painted("1;31", end.name + " does not answer") + '\n';
    }
  }
  text += lines_of("Faults may be unseen", answer.verdict.doubts);
  return text + fmt::format("Status: {}\n", status_as_word(answer.verdict.status));
}

Result<int> run_path(const Config& config) {
  return ask_and_print(config, "/api/v1/path",
                       as_text(paths_as_text, +[](const PathsAnswer& answer) { return answer.verdict.status; }));
}

}  // namespace

Question path_question() {
  const CommandSpec path{
      .name = "path",
      .summary = "Show the way between two hosts, hop by hop; it exits as check does",
      .examples =
          "  infiniband_exporter path node00001 node00030                     each pair of like-named adapters, both "
          "ways\n"
          "  infiniband_exporter path node00001:mlx5_0 lid:43 --url=http://head:9315\n",
      .audience = kReading | kAsking,
      .operands = "FROM TO",
      .flags = {kIntervalFlag},
      .formats = {Format::json},
      .interval = 1s,
      .exits_with_status = true,
      .run = run_path};
  return {.routes = {{"path", as_json<answer_path>}}, .commands = {path}};
}

}  // namespace ibx::app
