#include "infiniband_exporter/commands/answers.h"

#include <thread>

#include "infiniband_exporter/api/json.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/commands/remote.h"
#include "infiniband_exporter/commands/terminal.h"
#include "infiniband_exporter/commands/verdict.h"

namespace ibx::app {

Result<Answers> Answers::open(const Config& config) {
  Answers answers(config);
  if (!config.remote.url.empty()) return answers;
  auto exporter = Exporter::create(config);
  if (!exporter) return fail(exporter.error());
  answers.exporter_ = std::move(*exporter);
  answers.routes_ = std::make_unique<Routes>(config, *answers.exporter_);
  return answers;
}

void Answers::read() {
  if (!exporter_) return;
  Observer& observer = exporter_->main();
  const auto observe = [&] { return observer.observe(Duration::zero(), Steady::now() + kLongestDuration); };
  show_progress(observer.has_fabric() ? "Discovering and reading the fabric..." : "Reading this host...");
  const std::string scope = describe_scope(api::Json::parse(api::findings_json(observe(), {}, system_clock().now())));
  const Time second_at = Steady::now() + config_.check_interval;
  observer.read_sources_once();
  if (config_.check_interval != Duration::zero() && scope != "nothing") {
    for (Time now = Steady::now(); now < second_at; now = Steady::now()) {
      show_progress(fmt::format("Read {}; again in {}...", scope,
                                format_duration(std::chrono::ceil<std::chrono::seconds>(second_at - now))));
      std::this_thread::sleep_until(std::min(second_at, now + 1s));
    }
    show_progress(fmt::format("Reading {} again...", scope));
    observe();
  }
  show_progress("");
}

Result<std::string> Answers::text_of(const std::string& route, const Parameters& parameters) {
  if (!routes_) return fetch(config_.remote, route, parameters);
  web::Response response = routes_->handle({"GET", route, {parameters.begin(), parameters.end()}});
  if (response.status != 200) return fail("{}", trim(response.text));
  if (response.stream) response.stream([&](std::string_view piece) { return !response.text.append(piece).empty(); });
  return std::move(response.text);
}

Result<int> print(const Config& config, const Result<std::string>& json, const View& view) {
  if (!json) return fail(json.error());
  try {
    const api::Json value = api::Json::parse(*json);
    const int status = view.status(value);
    std::string text = config.format == Format::json ? api::dump(value) + '\n' : view.render(value);
    if (value.contains("dump") && config.format == Format::text)
      text += fmt::format("This is from {}.\n", describe_dump(value));
    if (value.contains("dump") && config.format == Format::csv)
      fmt::print(stderr, "This is from {}.\n", describe_dump(value));
    return write_all(STDOUT_FILENO, text).map([&] { return status; });
  } catch (const api::Json::exception& exception) {
    return fail("the answer is not this exporter's: {}", exception.what());
  }
}

Result<int> ask_and_print(const Config& config, const std::string& route, const View& view) {
  auto answers = Answers::open(config);
  if (!answers) return fail(answers.error());
  answers->read();
  return print(config, answers->text_of(route, config.parameters), view);
}

std::string describe_end(const api::Json& object, bool is_peer) {
  const std::string prefix = is_peer ? "peer_" : "";
  std::string text = object.value(prefix + "display_name", object.at(is_peer ? "peer" : "name").get<std::string>());
  if (const std::string device = is_peer ? "" : object.value("device", ""); object.contains("peer") && !device.empty())
    text += (text.empty() ? "" : " ") + device;
  const api::Json& port = object.at(prefix + "port");
  const std::string label = object.value(prefix + "port_label", "");
  if (!port.is_null()) text += "/" + port.dump();
  if (!label.empty()) text += port.is_null() ? "/" + label : fmt::format(" (label {})", label);
  return printable(text);
}

std::string describe_jobs(const api::Json& object) {
  const auto jobs = object.value("jobs", std::vector<std::string>());
  return jobs.empty() ? "" : printable(fmt::format(" ({} {})", jobs.size() == 1 ? "job" : "jobs", join_some(jobs)));
}

std::string text_at(const api::Json& object, const char* key) { return printable(object.at(key).get<std::string>()); }

}  // namespace ibx::app
