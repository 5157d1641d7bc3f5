#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/formats/hostlist.h"
#include "infiniband_exporter/formats/job_log.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/crash.h"
#include "infiniband_exporter/questions/phrases.h"

namespace ibx::app {
namespace {

// Without an observer it goes by the log alone.
Result<answers::Explanation> explain_log(const formats::JobLog& log, const Parameters& given, const Config& config,
                                         Observer* observer) {
  const Clock& clock = observer != nullptr ? observer->clock() : system_clock();
  const auto crash = describe_crash(log, given, config, clock.wall(clock.now()));
  if (!crash) return fail(crash.error());
  if (observer == nullptr) return analysis::answer_of(*crash, analysis::explain(*crash, {}, {}));
  const auto past = observer->past(/*own_fabric_only=*/false);
  auto events = past.events({.since = crash->earliest(), .until = crash->latest()}).value_or(state::EventList());
  const auto [since, until] = crash->period();
  const std::vector<std::string> link_downs{std::string(event_type::kLinkDown), std::string(event_type::kLinkBounced)};
  for (Event& event :
       past.events({.since = since, .until = until, .types = link_downs}).value_or(state::EventList()).events) {
    if (event.time < crash->earliest() || event.time > crash->latest()) events.events.push_back(std::move(event));
  }
  return analysis::answer_of(*crash, analysis::explain(*crash, observer->latest(), events));
}

Result<answers::Explanation> with_unplaced_lines(Result<answers::Explanation> answer, const formats::JobLog& log) {
  if (answer && analysis::status_of_explanation(*answer) == Status::unknown)
    answer->unplaced_lines = log.unplaced_lines;
  return answer;
}

Result<formats::JobLog> log_of_body(const std::string& body, formats::Zone zone, WallTime now) {
  constexpr std::uint64_t kMostUnpacked = 64 * kMebibyte;
  const Descriptor file(::memfd_create("log", MFD_CLOEXEC));
  if (!file || !write_all(file.get(), body) || ::lseek(file.get(), 0, SEEK_SET) != 0)
    return fail("cannot hold the log: {}", errno_text(errno));
  formats::JobLogReader reader(zone);
  if (const auto read = reader.read(file.get(), now, kMostUnpacked, kMostUnpacked); !read)
    return fail("cannot read the log: {}", read.error().message);
  return reader.log();
}

// The log is private. It is neither stored nor logged.
Result<answers::Explanation> answer_explain(const QueryContext& context) {
  const auto body = context.request.read_body(4 * kMebibyte);
  if (!body) return fail("{}; the explain command reads a log of any size", body.error().message);
  Parameters given = context.parameters();
  std::string& zone = given["zone"];
  if (zone.empty()) zone = "Z";
  if (zone[0] == ' ') zone[0] = '+';  // What a URL makes of it.
  if (!formats::zone_at(zone)) return fail("zone: \"{}\" is not an offset from UTC such as +01:00", zone);
  const Clock& clock = context.observer.clock();
  const auto log = given["form"] == "entries" ? entries_from_json(*body)
                                              : log_of_body(*body, formats::zone_at(zone), clock.wall(clock.now()));
  if (!log) return fail(log.error());
  context.observe(1s);
  return with_unplaced_lines(explain_log(*log, given, context.config, &context.observer), *log);
}

// Returns when each was last written. A pipe has no such time.
Result<std::vector<std::optional<WallTime>>> read_logs(const std::vector<std::string>& paths,
                                                       formats::JobLogReader& reader) {
  std::vector<std::optional<WallTime>> times;
  for (const std::string& path : paths) {
    const Descriptor file(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) return fail("cannot read {}: {}", path, errno_text(errno));
    if (::isatty(file.get()) != 0) fmt::print(stderr, "Paste the job's log, and end it with Ctrl-D.\n");
    const WallTime written(status.st_mtim.tv_sec * 1s + status.st_mtim.tv_nsec / 1'000'000 * 1ms);
    times.push_back(S_ISREG(status.st_mode) ? std::optional(written) : std::nullopt);
    if (const auto read = reader.read(file.get(), times.back().value_or(date_now()), 256 * kMebibyte, 4096 * kMebibyte);
        !read)
      return fail("cannot read {}: {}", path, read.error().message);
  }
  return times;
}

// The later a source of the time comes here, the more it counts.
Result<Parameters> parameters_for(const Config& config, const analysis::LogReading& reading,
                                  std::optional<WallTime> file_time) {
  Parameters parameters{{"job", std::string(trim(config.parameters.at("job")))}};
  const auto set_time = [&](std::optional<WallTime> time, const char* source) {
    if (time) {
      parameters["at"] = format_rfc3339(*time);
      parameters["time_source"] = source;
    }
  };
  if (const std::string nodes(trim(config.parameters.at("nodes"))); !nodes.empty()) {
    if (const auto names = formats::expand_hostlist(nodes); !names) return fail("--nodes: {}", names.error().message);
    parameters["nodes"] = nodes;
  }
  set_time(file_time, "file");
  if (const std::string& id = parameters.at("job"); !id.empty()) {
    const auto job = sources::find_job(config.slurm, id);
    if (!job && config.remote.url.empty())
      log::warn("going on without the job's nodes", {{"err", job.error().message}});
    if (job) {
      parameters.insert(
          {{"nodes", job->nodes}, {"job_started", job->started_at ? format_rfc3339(*job->started_at) : ""}});
      set_time(job->ended_at, "job");
    }
  }
  set_time(reading.time, "log");
  if (!config.parameters.at("at").empty()) {
    const auto at = parse_moment(config.parameters.at("at"), date_now());
    if (!at) return fail("--at: {}", at.error().message);
    set_time(*at, "at");
  }
  const std::time_t then = parse_moment(parameters["at"], {}).value_or(date_now()).time_since_epoch() / 1s;
  const auto ahead = fmt::localtime(then).tm_gmtoff / 60;
  parameters["zone"] = fmt::format("{}{:02}:{:02}", ahead < 0 ? '-' : '+', std::abs(ahead) / 60, std::abs(ahead) % 60);
  parameters["form"] = "entries";
  return parameters;
}

Result<answers::Explanation> ask_daemons_to_explain(const Config& config, const formats::JobLog& log,
                                                    const Parameters& parameters) {
  const auto ask =
      [parameters, text = std::make_shared<const std::string>(entries_as_json(log))](const Remote& remote) -> AnyReply {
    return any_reply(
        fetch(remote, "/api/v1/explain", parameters, Method::post, *text).and_then(parse_answer<answers::Explanation>));
  };
  const auto replies =
      config.urls.size() > 1 ? ask_daemons(config.remote, config.urls, ask) : std::vector{ask(config.remote)};
  std::vector<answers::Explanation> parts;
  for (const AnyReply& reply : replies) {
    if (reply) parts.push_back(*as<answers::Explanation>(reply));
  }
  if (parts.empty()) return fail("no daemon has answered: {}", replies.front().error().message);
  const std::size_t silent = replies.size() - parts.size();
  return analysis::merge_explanations(std::move(parts), silent);
}

Result<answers::Explanation> ask_for_explanation(const Config& config, const formats::JobLog& log,
                                                 const Parameters& parameters) {
  if (config.remote.url.empty()) {
    auto source = Answers::open(config);
    if (!source) return fail(source.error());
    if (!log.entries.empty() || parameters.contains("nodes")) source->read();
    return explain_log(log, parameters, config, source->own_observer());
  }
  auto answer = ask_daemons_to_explain(config, log, parameters);
  if (answer) return answer;
  log::warn("going by the log alone", {{"err", answer.error().message}});
  return explain_log(log, parameters, config, nullptr);
}

std::string suspect_as_text(const answers::Explanation::Suspect& suspect) {
  std::string text = "Suspect: " + suspect.place.describe_near();
  if (suspect.place.peer_port || !suspect.place.peer_port_label.empty()) text += " - " + suspect.place.describe_far();
  if (!suspect.serial_number.empty()) text += ", cable " + suspect.serial_number;
  text += '\n';
  for (const answers::Event& event : suspect.events) {
    if (event.check.empty()) text += fmt::format("  {} {}\n", format_local(event.time), event.summary);
  }
  for (const answers::Finding& finding : suspect.findings)
    text += fmt::format("  now {}: {}\n", finding.check, finding.summary);
  return text;
}

std::string explanation_as_text(const answers::Explanation& answer) {
  std::map<std::string, std::string_view> sources{{"log", "from the log"},
                                                  {"at", "from --at"},
                                                  {"job", "the job's end"},
                                                  {"file", "when the file was last written"},
                                                  {"now", "now, since the log has no time; --at gives another"}};
  std::string text = fmt::format("{}\nCause: {}", painted("1", answer.summary), answer.cause);
  if (analysis::status_of_explanation(answer) == Status::ok)
    text += fmt::format(", with {} confidence", answer.confidence);
  if (const auto& error = answer.first_error) {
    const std::string file = error->file.value_or("-") == "-" ? "" : *error->file + ", ";
    const std::string origin = error->line_number ? fmt::format(" ({}line {})", file, *error->line_number) : "";
    text += fmt::format("\nFirst error{}: {}\nTime: {} ({})", origin, error->line, format_local(answer.time),
                        sources[answer.time_source]);
  }
  text += '\n';
  for (const answers::Explanation::Suspect& suspect : answer.suspects) text += suspect_as_text(suspect);
  if (!answer.unplaced_lines.empty()) text += "The last lines with errors that are not known here:\n";
  for (const std::string& line : answer.unplaced_lines) text += fmt::format("  {}\n", line);
  return text + fmt::format("Next: {}\n", answer.advice);
}

Result<int> run_explain(const Config& config) {
  const bool names_job = !trim(config.parameters.at("job")).empty() || !trim(config.parameters.at("nodes")).empty();
  std::vector<std::string> paths = config.files;
  if (paths.empty() && !(names_job && ::isatty(STDIN_FILENO) != 0)) paths.emplace_back("-");
  formats::JobLogReader reader;
  const auto file_times = read_logs(paths, reader);
  if (!file_times) return fail(file_times.error());
  const formats::JobLog& log = reader.log();
  const analysis::LogReading reading = analysis::read_log(log, log.host_at_address);
  const std::size_t file_of_first_error = reading.first != nullptr ? reading.first->file : 0;
  const auto parameters =
      parameters_for(config, reading, paths.empty() ? std::nullopt : file_times->at(file_of_first_error));
  if (!parameters) return fail(parameters.error());
  auto answer = ask_for_explanation(config, log, *parameters);
  answer = with_unplaced_lines(std::move(answer), log);
  if (answer && answer->first_error) {
    answers::Explanation::FirstError& first = *answer->first_error;
    const auto entry = std::ranges::find_if(log.entries, [&](const formats::LogEntry& any) {
      return any.line == first.line && any.line_number == first.line_number;
    });
    if (entry != log.entries.end()) first.file = valid_utf8(paths.at(entry->file));
  }
  return exit_if_threads_hang(print(config, answer.map(answers::to_text<answers::Explanation>),
                                    as_text(explanation_as_text, analysis::status_of_explanation)));
}

}  // namespace

Question explain_question() {
  const CommandSpec explain{
      .name = "explain",
      .summary = "Read a crashed job's log, and say whether it was the network; exit 0 with a cause, else 3",
      .examples =
          "  infiniband_exporter explain slurm-4711.out --job=4711 --url=http://head:9315\n"
          "  infiniband_exporter explain rank*.log --at='2026-12-24 03:00' --url=http://head:9315\n"
          "  infiniband_exporter explain slurm-4711.out --url='http://gpu[01-64]:9315'    on RoCE, the job's hosts\n"
          "  infiniband_exporter explain --job=4711 --url=http://head:9315     without a log: what happened to its "
          "links\n"
          "  kubectl logs trainer-3 | infiniband_exporter explain        what the log alone shows\n",
      .audience = kReading | kAsking,
      .operands = "[FILE...]",
      .flags = {{"job", "ID", "The job of Slurm, for its nodes and its end", false},
                {"nodes", "HOSTS", "The job's hosts, such as gpu[01-64]", false},
                {"at", "TIME", "When the job failed, if the log does not say"}},
      .formats = {Format::json},
      .exits_with_status = true,
      .takes_several_urls = true,
      .run = run_explain};
  return {.routes = {{"explain", as_json<answer_explain>, nullptr, "POST"}}, .commands = {explain}};
}

}  // namespace ibx::app
