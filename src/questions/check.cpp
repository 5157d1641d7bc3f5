#include "infiniband_exporter/analysis/cluster/fleet.h"
#include "infiniband_exporter/analysis/cluster/member_answer.h"
#include "infiniband_exporter/analysis/cluster/placement.h"
#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/analysis/verdict/traffic.h"
#include "infiniband_exporter/app/about.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/phrases.h"

namespace ibx::app {
namespace {

constexpr const char* kFindingsRoute = "/api/v1/findings";

// What has lately happened to the links of these places, even if it is over.
std::vector<Event> recent_events(const QueryContext& context, const formats::Places& places) {
  using namespace event_type;
  const state::EventQuery query{.since = context.date() - 24h,
                                .matches = [&](const Place& place) { return places.touches(place); },
                                .types = {std::string(kLinkDown), std::string(kLinkBounced),
                                          std::string(kLinkRateChanged), std::string(kCableChanged)}};
  return context.past().events(query).value_or(state::EventList()).events;
}

// A command that has asked Slurm itself gives the job's nodes, and its id as `nodes_of`.
void add_traffic(const QueryContext& context, const state::World& world, const std::string& nodes,
                 analysis::Judge& judge, answers::Report& answer) {
  answers::Traffic traffic = analysis::traffic_of(world, judge.adapters_of(nodes));
  const std::string job(trim(context.parameter("job") + context.parameter("nodes_of")));
  if (!job.empty())
    analysis::check_for_idle_job(world, context.config.findings, {.id = job, .nodes = nodes}, traffic, answer.verdict);
  answer.transmit_bytes_per_second = traffic.transmit_bytes_per_second;
  answer.receive_bytes_per_second = traffic.receive_bytes_per_second;
  answer.rails = std::move(traffic.rails);
}

Result<answers::Report> answer_findings(const QueryContext& context) {
  const auto nodes = context.with_nodes_of_job("nodes");
  if (!nodes) return fail(nodes.error());
  const analysis::Snapshot snapshot = context.observe(kStaleAfter);
  analysis::Judge judge(snapshot);
  const auto scope = nodes->empty() ? analysis::Scope() : judge.scope_of(*nodes);
  if (!scope) return fail(scope.error());
  const std::vector<Event> events = scope->places ? recent_events(context, *scope->places) : std::vector<Event>();
  analysis::Verdict verdict = judge.judge(*scope);
  const std::string detail = context.parameter("detail");
  if (detail == "head") verdict = analysis::without_members(std::move(verdict));
  answers::Report answer = analysis::answer_of(snapshot, verdict, context.clock.now(), events);
  if (scope->places) answer.unknown_places = scope->places->unknown();
  if (detail.empty() && !nodes->empty()) add_traffic(context, *snapshot.world, *nodes, judge, answer);
  if (detail.empty()) return answer;

  const auto since = parse_moment(context.parameter("since"), context.date());
  analysis::add_detail(
      *snapshot.world, verdict,
      since ? context.past().events({.since = *since}).value_or(state::EventList()).events : std::vector<Event>(),
      answer);
  answers::Report::Detail& added = *answer.detail;  // NOLINT(bugprone-unchecked-optional-access)
  added.process_id = process_id();
  added.started_at = context.observer.started_at();
  if (detail != "head") return answer;
  context.observer.note_head();
  answer.skipped.clear();
  answer.neighbors.reset();
  return answer;
}

bool knows_jobs(const Remote& remote) {
  // One that does not answer is asked for the job all the same, and that request reports the failure.
  auto about = fetch(remote, "/api/v1/exporter").and_then(parse_answer<AboutAnswer>);
  return !about || about->flags["collector.slurm"] != "false";
}

// A daemon that does not watch Slurm is given the job's nodes.
Result<std::string> ask_daemon(const Config& config, const Remote& remote, const std::string& detail = "") {
  const std::string id(trim(config.parameters.at("job")));
  const std::string& nodes = config.parameters.at("nodes");
  if (id.empty() || knows_jobs(remote))
    return fetch(remote, kFindingsRoute, {{"job", id}, {"nodes", nodes}, {"detail", detail}});
  const auto jobs = sources::running_jobs(config.slurm, {});
  if (!jobs) return fail("the daemon has no --collector.slurm, and here {}", jobs.error().message);
  const auto job = std::ranges::find_if(*jobs, [&](const Job& any) { return any.has_id(id); });
  if (job == jobs->end()) return fail(Error{sources::describe_missing_job(id)});
  if (job->nodes.empty()) return fail("job {} has no nodes", id);
  return fetch(
      remote, kFindingsRoute,
      {{"nodes", nodes.empty() ? job->nodes : nodes + "," + job->nodes}, {"nodes_of", id}, {"detail", detail}});
}

// "gpu1" for "http://gpu1.example.org:9315". Empty for an address.
std::string name_in(const std::string& url) { return analysis::name_in_url(authority_of(url)); }

Result<answers::Report> ask_member(const Config& config, const Remote& remote) {
  auto report = ask_daemon(config, remote, "1").and_then(parse_answer<answers::Report>);
  // In a container a daemon may not know the name by which it was reached.
  if (!report || report->checked.switches || std::ranges::count(report->unknown_places, name_in(remote.url)) == 0)
    return report;
  std::vector<std::string> unknown = std::move(report->unknown_places);
  std::erase(unknown, name_in(remote.url));
  report = fetch(remote, kFindingsRoute, {{"detail", "1"}}).and_then(parse_answer<answers::Report>);
  if (report) report->unknown_places = std::move(unknown);
  return report;
}

answers::Fleet ask_fleet(Config config) {
  // Slurm is asked once, and not for each daemon.
  if (std::string& id = config.parameters.at("job"); !id.empty()) {
    std::string& nodes = config.parameters.at("nodes");
    for (const Job& job : sources::running_jobs(config.slurm, {}).value_or(std::vector<Job>())) {
      if (!job.has_id(trim(id)) || job.nodes.empty()) continue;
      nodes += (nodes.empty() ? "" : ",") + job.nodes;
      id.clear();
    }
  }
  const auto ask = [shared = std::make_shared<const Config>(config)](const Remote& remote) {
    return any_reply(ask_member(*shared, remote));
  };
  std::vector<analysis::FleetReply> replies;
  for (const AnyReply& reply : ask_daemons(config.remote, config.urls, ask)) {
    const std::string& url = config.urls[replies.size()];
    replies.push_back({url, authority_of(url), as<answers::Report>(reply)});
  }
  return analysis::judge_fleet(std::move(replies), date_now());
}

// A fault of the fabric is not that of the host that reports it.
std::string as_hostlist(const answers::Report& report, const std::string& url) {
  const std::string own = name_in(url).empty() ? report.host.substr(0, report.host.find('.')) : name_in(url);
  std::set<std::string> names;
  for (const answers::Finding& finding : report.verdict.findings) {
    if (finding.severity == Severity::info) continue;
    names.insert(finding.faulty_host.empty() && finding.is_of_a_host() ? own : finding.faulty_host);
    names.insert(finding.seen_by.begin(), finding.seen_by.end());
    for (const answers::End& adapter :
         finding.lacks_link ? std::span(finding.cut_off) : std::span<const answers::End>())
      names.insert(adapter.name.substr(0, adapter.name.find(' ')));
  }
  // A name that a daemon has given must not become several hosts, or a word of the shell.
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  std::erase_if(names, [&](const std::string& name) {
    return name.empty() || name.front() == '-' || !std::ranges::all_of(name, is_plain);
  });
  return names.empty() ? "" : formats::fold_hostlist({names.begin(), names.end()}) + '\n';
}

// Equal findings of many hosts are one line.
std::string fleet_findings_as_text(const std::vector<answers::Finding>& findings) {
  struct Line {
    const answers::Finding* first;
    std::string words;
    std::vector<std::string> hosts;
  };
  std::vector<Line> lines;
  std::map<std::tuple<Severity, std::string, std::string>, std::size_t> positions;
  for (const answers::Finding& finding : findings) {
    std::string_view words = finding.summary;
    const std::string& host = finding.place.host;
    if (!host.empty() && !consume(words, host + " ")) consume(words, host + ": ");
    const auto [position, is_new] =
        positions.try_emplace({finding.severity, finding.check, std::string(words)}, lines.size());
    if (is_new) lines.push_back({&finding, std::string(words), {}});
    if (!host.empty()) lines[position->second].hosts.push_back(host);
  }
  std::string text = lines.empty() ? "" : "\n";
  for (const Line& line : lines) {
    const answers::Finding& finding = *line.first;
    text += fmt::format("{:8}  {}  {}{}\n", to_string(finding.severity), finding.check,
                        line.hosts.empty() ? "" : formats::fold_hostlist(line.hosts) + ": ", line.words);
    if (!finding.seen_by.empty() && !finding.cut_off.empty())
      text += fmt::format("          That is why a port is down on {}.\n", formats::fold_hostlist(finding.seen_by));
    if (&line == &lines.back() || std::next(&line)->first->check != finding.check)
      text += "          " + painted(kDim, "Next: " + finding.advice) + '\n';
  }
  return text;
}

std::string fleet_as_text(const answers::Fleet& fleet, WallTime started, bool is_verbose) {
  std::vector<std::string> counts;
  for (const Status status : {Status::critical, Status::warning, Status::unknown, Status::ok}) {
    const auto count = std::ranges::count(fleet.hosts, status, [](const auto& host) { return host.verdict.status; });
    if (count > 0) counts.push_back(fmt::format("{} {}", count, to_string(status)));
  }
  std::string text = fmt::format("{}: the worst of {} daemons; {}\n", status_as_word(fleet.status), fleet.hosts.size(),
                                 join(counts, ", "));
  for (const answers::Verdict::Doubt& doubt : fleet.joined.verdict.doubt_details)
    text += fmt::format("Faults may be unseen{} {}\n", doubt.place.host.empty() ? ":" : " on", doubt.message);
  text += fleet_findings_as_text(fleet.joined.verdict.findings);
  for (const answers::Report& host : is_verbose ? std::span(fleet.hosts) : std::span<const answers::Report>())
    text += fmt::format("\n{}\n{}", painted("1", host.url), report_as_text(host, started, is_verbose));
  return text;
}

Result<int> run_check(const Config& config) {
  const auto render = [&config, started = date_now()](const answers::Json& json) {
    const bool is_verbose = !config.parameters.at("verbose").empty();
    const bool is_fleet = config.urls.size() > 1;
    const answers::Report report = is_fleet ? json.at("joined") : json;
    const auto status = static_cast<int>(report.verdict.status);
    if (config.format == Format::hostlist) return Rendered{as_hostlist(report, config.remote.url), status};
    if (config.format == Format::line) return Rendered{report_as_line(report), status};
    if (is_fleet) return Rendered{fleet_as_text(json, started, is_verbose), status};
    return Rendered{report_as_text(report, started, is_verbose), status};
  };
  if (config.urls.empty()) return ask_and_print(config, kFindingsRoute, render);
  if (config.urls.size() == 1) return print(config, ask_daemon(config, config.remote), render);
  return exit_if_threads_hang(print(config, answers::to_text(ask_fleet(config)), render));
}

}  // namespace

Question check_question() {
  const CommandSpec check{
      .name = "check",
      .summary = "Say what is wrong; exit 0 fine, 1 warning, 2 critical, 3 unknown",
      .examples =
          "  infiniband_exporter check                           the whole fabric, and this host\n"
          "  infiniband_exporter check --no-collector.switch     this host alone; it sends no MAD\n"
          "  infiniband_exporter check --no-collector.switch --interval=0 --format=line --findings.expect-ports=8\n"
          "  infiniband_exporter check --job=4711                only what can hurt that job\n"
          "  infiniband_exporter check --url=http://head:9315    what a daemon knows, without waiting\n"
          "  infiniband_exporter check --url='http://gpu[001-500]:9315' --format=hostlist\n",
      .audience = kReading | kAsking,
      .flags = {kJobFlag,
                kIntervalFlag,
                {"nodes", "PLACES", "Only what can hurt these hosts", false},
                {"verbose", "", "Also list the checks that were skipped, and each daemon's own answer"}},
      .formats = {Format::json, Format::line, Format::hostlist},
      .interval = 5s,
      .exits_with_status = true,
      .takes_several_urls = true,
      .common_flags =
          "collector.switch fabric.expected-topology findings.expect-ports findings.expect-rate findings.ignore "
          "state.write",
      .prepare =
          [](Config& config, CommandSpec::Collectors& given, bool /*is_native*/) {
            if (!config.parameters.at("job").empty()) given["slurm"] = true;
          },
      .run = run_check};
  return {.routes = {{"findings", as_json<answer_findings>}}, .commands = {check}};
}

}  // namespace ibx::app
