#include "infiniband_exporter/questions/answers.h"

#include <unistd.h>

#include <thread>

#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/csv.h"
#include "infiniband_exporter/questions/phrases.h"

namespace ibx::app {

Result<Answers> Answers::open(const Config& config) {
  Answers answers(config);
  if (!config.remote.url.empty()) return answers;
  auto exporter = Exporter::create(config);
  if (!exporter) return fail(exporter.error());
  answers.exporter_ = std::move(*exporter);
  answers.routes_ = std::make_unique<Routes>(config, *answers.exporter_, all_queries());
  return answers;
}

void Answers::read() {
  if (!exporter_) return;
  Observer& observer = exporter_->main();
  const auto observe = [&] { return observer.observe(Duration::zero(), Steady::now() + kLongestDuration); };
  show_progress(observer.has_fabric() ? "Discovering and reading the fabric..." : "Reading this host...");
  const std::string scope = describe_scope(analysis::count_checked(*observe().world));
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
  // A run that cannot be remembered is a doubt.
  observer.await_archive();
  observer.fetch_memory();
  show_progress("");
}

Result<std::string> Answers::text_of(const std::string& route, const Parameters& parameters) {
  if (!routes_) return fetch(config_.remote, route, parameters);
  web::Response response = routes_->handle({"GET", route, {parameters.begin(), parameters.end()}});
  if (response.status != 200) return fail("{}", trim(response.text));
  if (response.stream) response.stream([&](std::string_view piece) { return !response.text.append(piece).empty(); });
  return std::move(response.text);
}

answers::Json made_printable(answers::Json json) {
  if (json.is_string()) return printable(json.get<std::string>());
  if (!json.is_structured()) return json;
  for (answers::Json& member : json) member = made_printable(std::move(member));
  return json;
}

Result<int> print_json(const Config& config, answers::Json json, const Render& render) {
  const std::string as_json = config.format == Format::json ? answers::dump(json) + '\n' : "";
  if (config.format != Format::csv) json = made_printable(std::move(json));
  Rendered rendered = render(json);  // Also for JSON, since it throws for another program's answer.
  if (config.format == Format::json) rendered.text = as_json;
  if (json.contains("dump")) {
    const std::string origin = printable(fmt::format("This is from {}.", describe_dump(json.at("dump")))) + '\n';
    if (config.format == Format::text) rendered.text += origin;
    if (config.format == Format::csv) fmt::print(stderr, "{}", origin);
  }
  return write_all(STDOUT_FILENO, rendered.text).map([&] { return rendered.status; });
}

Result<int> print(const Config& config, const Result<std::string>& text, const Render& render) {
  if (!text) return fail(text.error());
  try {
    return print_json(config, answers::Json::parse(*text), render);
  } catch (const answers::Json::exception& exception) {
    return fail(foreign_answer(exception));
  }
}

Result<int> ask_and_print(const Config& config, const std::string& route, const Render& render) {
  auto answers = Answers::open(config);
  if (!answers) return fail(answers.error());
  answers->read();
  return print(config, answers->text_of(route, config.parameters), render);
}

std::string csv_of(const answers::Json& rows, const std::vector<std::string>& keys) {
  std::string text = formats::csv_line(keys);
  for (const answers::Json& row : rows) {
    std::vector<std::string> cells;
    for (const std::string& key : keys) {
      const answers::Json& value = row.at(key);
      std::string& cell = cells.emplace_back();  // What is absent is an empty cell.
      if (value.is_array()) cell = join(value.get<std::vector<std::string>>(), " ");
      if (value.is_string()) cell = value;
      if (value.is_number()) cell = value.is_number_float() ? fmt::format("{:.4g}", value.get<double>()) : value.dump();
    }
    text += formats::csv_line(cells);
  }
  return text;
}

}  // namespace ibx::app
