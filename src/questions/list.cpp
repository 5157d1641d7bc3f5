#include "infiniband_exporter/questions/question.h"

namespace ibx::app {

#define QUESTION(name) Question name##_question();
#include "list.inc"
#undef QUESTION

namespace {

template <class Part>
std::vector<Part> of_all_questions(std::vector<Part> Question::* parts) {
  std::vector<Part> all;
#define QUESTION(name) std::ranges::copy(name##_question().*parts, std::back_inserter(all));
#include "list.inc"
#undef QUESTION
  return all;
}

}  // namespace

std::span<const Query> all_queries() {
  static const std::vector<Query> queries = of_all_questions(&Question::routes);
  return queries;
}

std::vector<CommandSpec> commands_of_questions() { return of_all_questions(&Question::commands); }

}  // namespace ibx::app
