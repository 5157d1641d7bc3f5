#pragma once

#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/app/routes.h"
#include "infiniband_exporter/commands/commands.h"

namespace ibx::app {

// Where a command gets what a route serves: from the daemon at --url, or from the same routes within this process.
class Answers {
 public:
  static Result<Answers> open(const Config& config);

  // Without a daemon it reads now, and again after --interval, which gives the rates.
  void read();

  Result<std::string> text_of(const std::string& route, const Parameters& parameters = {});

  Observer* own_observer() { return exporter_ ? &exporter_->main() : nullptr; }

 private:
  explicit Answers(const Config& config) : config_(config) {}

  const Config& config_;
  std::unique_ptr<Exporter> exporter_;
  std::unique_ptr<Routes> routes_;
};

// What a command makes of its route's JSON. That is untrusted, and may be of another release.
struct View {
  std::function<std::string(const api::Json&)> render;  // In any format but JSON.
  std::function<int(const api::Json&)> status = [](const api::Json& /*json*/) { return 0; };
};

// Prints the JSON or its rendering, and returns the exit status.
Result<int> print(const Config& config, const Result<std::string>& json, const View& view);

// Reads, asks the route with the command's parameters, and prints the answer.
Result<int> ask_and_print(const Config& config, const std::string& route, const View& view);

// "leaf0003/63 (label 32/1)", of an object with a place. With `is_peer`, of its far end.
std::string describe_end(const api::Json& object, bool is_peer = false);
// " (jobs 4711, 4712)" for a finding or an event, or nothing.
std::string describe_jobs(const api::Json& object);

// A text of the JSON, safe for a terminal.
std::string text_at(const api::Json& object, const char* key);

}  // namespace ibx::app
