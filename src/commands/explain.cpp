#include "infiniband_exporter/app/explain.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "infiniband_exporter/analysis/explanation.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/answers.h"
#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/directory.h"
#include "infiniband_exporter/commands/fleet.h"
#include "infiniband_exporter/commands/remote.h"
#include "infiniband_exporter/commands/terminal.h"

namespace ibx::app {
namespace {

using api::Json;

// Returns when each was last written. A pipe has no such time.
Result<std::vector<std::optional<WallTime>>> read_logs(const std::vector<std::string>& paths,
                                                       formats::JobLogReader& reader) {
  std::vector<std::optional<WallTime>> times;
  for (const std::string& path : paths) {
    const Descriptor file(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) return fail("cannot read {}: {}", path, errno_text(errno));
    if (::isatty(file.get()) != 0) fmt::print(stderr, "Paste the job's log, and end it with Ctrl-D.\n");
    if (const auto read = reader.read(file.get()); !read) return fail("cannot read {}: {}", path, read.error().message);
    const WallTime written(status.st_mtim.tv_sec * 1s + status.st_mtim.tv_nsec / 1'000'000 * 1ms);
    times.push_back(S_ISREG(status.st_mode) ? std::optional(written) : std::nullopt);
  }
  return times;
}

// The later a source of the time comes here, the more it counts.
Result<Parameters> parameters_for(const Config& config, const analysis::LogReading& reading,
                                  std::optional<WallTime> file_time) {
  Parameters parameters{{"job", std::string(trim(config.parameters.at("job")))}};
  const auto set_time = [&](std::optional<WallTime> time, const char* source) {
    if (time) std::tie(parameters["at"], parameters["time_source"]) = std::pair(format_rfc3339(*time), source);
  };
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
  if (config.parameters.at("at").empty()) return parameters;
  const auto at = parse_moment(config.parameters.at("at"), system_clock().wall(system_clock().now()));
  if (!at) return fail("--at: {}", at.error().message);
  set_time(*at, "at");
  return parameters;
}

// Each host of a RoCE cluster sees only its own end. The answer with the best proof stands, and the others add to it.
Result<std::string> merge_explanations(const std::vector<Result<std::string>>& answers) {
  std::vector<Json> told;
  for (const Result<std::string>& answer : answers) {
    Json json = Json::parse(answer.value_or(""), nullptr, /*allow_exceptions=*/false);
    if (json.contains("own_view")) told.push_back(std::move(json));
  }
  if (told.empty())
    return fail("no daemon has answered: {}",
                answers.front() ? "the first is too old" : answers.front().error().message);
  try {
    const auto most_telling = std::ranges::max_element(told, {}, [](const Json& json) {
      return std::tuple(json.at("has_proof") == true, json.at("confidence") == "high", json.at("conclusive") == true,
                        !json.value("own_view", "").empty());
    });
    std::rotate(told.begin(), most_telling, most_telling + 1);
    Json& best = told.front();
    const bool has_proof = best.at("has_proof");
    for (const Json& other : std::span(told).subspan(1)) {
      const std::string view = other.at("own_view");
      if (view.empty()) continue;
      if (!has_proof) best["summary"] = fmt::format("{} {}", best.at("summary").get<std::string>(), view);
      std::ranges::copy_if(other.at("suspects"), std::back_inserter(best.at("suspects")),
                           [](const Json& suspect) { return !suspect.value("exposure", "").empty(); });
    }
    if (const std::size_t silent = answers.size() - told.size(); silent > 0 && !has_proof)
      best["summary"] = fmt::format("{} {} not answer.", best.at("summary").get<std::string>(),
                                    counted(silent, "daemon did", "daemons did"));
    return api::dump(best);
  } catch (const Json::exception& exception) {
    return fail("an answer is not this exporter's: {}", exception.what());
  }
}

Result<std::string> ask_for_explanation(const Config& config, const formats::JobLog& log,
                                        const Parameters& parameters) {
  const auto parameter = [&](std::string_view name) {
    const auto found = parameters.find(std::string(name));
    return found != parameters.end() ? found->second : "";
  };
  if (config.remote.url.empty()) {
    auto answers = Answers::open(config);
    if (!answers) return fail(answers.error());
    if (!log.errors.empty()) answers->read();
    return explain_log(log, parameter, config, answers->own_observer());
  }
  const auto ask = [parameters, text = std::make_shared<const std::string>(log.as_text())](const Config& /*config*/,
                                                                                           const Remote& remote) {
    return fetch(remote, "/api/v1/explain", parameters, Method::post, *text);
  };
  auto answer = config.urls.size() > 1 ? merge_explanations(ask_daemons(config, ask)) : ask(config, config.remote);
  if (answer) return answer;
  log::warn("going by the log alone", {{"err", answer.error().message}});
  return explain_log(log, parameter, config, nullptr);
}

// The daemon has seen only the errors, and so does not know where they stood.
std::string with_origin_of_error(const std::string& answer, const formats::JobLog& log,
                                 const std::vector<std::string>& paths) {
  Json json = Json::parse(answer, nullptr, /*allow_exceptions=*/false);
  if (!json.contains(Json::json_pointer("/first_error/line"))) return answer;
  Json& first = json["first_error"];
  const auto error =
      std::ranges::find_if(log.errors, [&](const formats::LogError& any) { return first["line"] == any.line; });
  first.update({{"file", error != log.errors.end() ? valid_utf8(paths.at(error->file)) : ""},
                {"line_number", error != log.errors.end() ? Json(error->line_number) : Json()}});
  return api::dump(json);
}

std::string suspect_as_text(const Json& suspect) {
  const std::string serial_number = text_at(suspect, "serial_number");
  std::string text = describe_end(suspect);
  if (!suspect.at("peer_port").is_null() || suspect.contains("peer_port_label"))
    text += " - " + describe_end(suspect, true);
  text = fmt::format("Suspect: {}{}\n", text, serial_number.empty() ? "" : ", cable " + serial_number);
  for (const Json& event : suspect.at("events")) {
    if (text_at(event, "check").empty())
      text += fmt::format("  {} {}\n", local_time_at(event, "time"), text_at(event, "summary"));
  }
  for (const Json& finding : suspect.at("findings"))
    text += fmt::format("  now {}: {}\n", text_at(finding, "check"), text_at(finding, "summary"));
  return text;
}

std::string explanation_as_text(const Json& answer) {
  static const std::map<std::string, std::string_view> sources{
      {"log", "from the log"},
      {"at", "from --at"},
      {"job", "the job's end"},
      {"file", "when the file was last written"},
      {"now", "now, since the log has no time; --at gives another"}};
  const bool is_known = answer.at("cause") != "unknown";
  std::string text =
      fmt::format("{}\nCause: {}{}\n", painted("1", text_at(answer, "summary")), text_at(answer, "cause"),
                  is_known ? fmt::format(", with {} confidence", text_at(answer, "confidence")) : "");
  if (const Json& error = answer.at("first_error"); !error.is_null()) {
    const auto source = sources.find(answer.at("time_source"));
    const std::string file = printable(error.value("file", "-"));
    text += fmt::format(
        "First error{}: {}\nTime: {} ({})\n",
        error.at("line_number").is_null()
            ? ""
            : fmt::format(" ({}line {})", file == "-" ? "" : file + ", ", error.at("line_number").dump()),
        text_at(error, "line"), local_time_at(answer, "time"), source != sources.end() ? source->second : "?");
  }
  for (const Json& suspect : answer.at("suspects")) text += suspect_as_text(suspect);
  return text + fmt::format("Next: {}\n", text_at(answer, "advice"));
}

Result<int> run_explain(const Config& config) {
  const std::vector<std::string> paths = config.files.empty() ? std::vector<std::string>{"-"} : config.files;
  formats::JobLogReader reader;
  const auto file_times = read_logs(paths, reader);
  if (!file_times) return fail(file_times.error());
  const formats::JobLog& log = reader.log();
  const analysis::LogReading reading = analysis::read_log(log, log.host_at_address);
  const auto answer =
      parameters_for(config, reading, file_times->at(reading.first != nullptr ? reading.first->file : 0))
          .and_then([&](const Parameters& parameters) { return ask_for_explanation(config, log, parameters); })
          .map([&](const std::string& json) { return with_origin_of_error(json, log, paths); });
  Result<int> status = print(
      config, answer, {explanation_as_text, [](const Json& json) { return json.at("cause") == "unknown" ? 3 : 0; }});
  if (fleet_has_stragglers()) std::_Exit(status.value_or(3));
  return status;
}

}  // namespace

CommandSpec explain_command() {
  return {
      .name = "explain",
      .summary = "Read a crashed job's log, and say whether it was the network; exit 0 with a cause, else 3",
      .examples =
          "  infiniband_exporter explain slurm-4711.out --job=4711 --url=http://head:9315\n"
          "  infiniband_exporter explain rank*.log --at='2026-12-24 03:00' --url=http://head:9315\n"
          "  infiniband_exporter explain slurm-4711.out --url='http://gpu[01-64]:9315'    on RoCE, the job's hosts\n"
          "  kubectl logs trainer-3 | infiniband_exporter explain        what the log alone shows\n",
      .audience = kReading | kAsking,
      .operands = "[FILE...]",
      .flags = {kJobFlag, {"at", "TIME", "When the job failed, if the log does not say"}},
      .formats = {Format::json},
      .exits_with_status = true,
      .takes_several_urls = true,
      .run = run_explain};
}

}  // namespace ibx::app
