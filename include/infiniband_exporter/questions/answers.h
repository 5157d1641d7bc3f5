#pragma once

#include "infiniband_exporter/answers/verdict.h"
#include "infiniband_exporter/app/remote.h"
#include "infiniband_exporter/app/routes.h"
#include "infiniband_exporter/questions/question.h"
#include "infiniband_exporter/questions/terminal.h"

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

// Prints an answer as JSON or as `render` makes it, and returns the exit status. The answer is untrusted, so `render`
// gets all its texts made safe for a terminal, except for CSV. It may throw a Json::exception.
struct Rendered {
  std::string text;
  int status = 0;
};
using Render = std::function<Rendered(const answers::Json&)>;
Result<int> print(const Config& config, const Result<std::string>& text, const Render& render);
Result<int> print_json(const Config& config, answers::Json json,
                       const Render& render);  // Of this process's own making.

// Reads, asks the route with the command's parameters, and prints the answer.
Result<int> ask_and_print(const Config& config, const std::string& route, const Render& render);

template <class Answer>
Render as_text(std::string (*text_of)(const Answer&), Status (*status_of)(const Answer&) = nullptr) {
  return [=](const answers::Json& json) {
    const auto answer = json.get<Answer>();
    return Rendered{text_of(answer), status_of != nullptr ? static_cast<int>(status_of(answer)) : 0};
  };
}

inline Render as_csv(std::string (*csv_of)(const answers::Json&)) {
  return [=](const answers::Json& json) { return Rendered{csv_of(json)}; };
}

answers::Json made_printable(answers::Json json);

// A line for each of the rows, with these members of each.
std::string csv_of(const answers::Json& rows, const std::vector<std::string>& keys);

inline WallTime date_now() { return system_clock().wall(system_clock().now()); }

}  // namespace ibx::app
