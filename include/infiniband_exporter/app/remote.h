#pragma once

#include <memory>

#include "infiniband_exporter/answers/json.h"
#include "infiniband_exporter/app/config.h"

namespace ibx::app {

enum class Method : std::uint8_t { get, post, remove };

// The body of a route such as "/api/v1/events". Parameters without a value are left out. A POST sends them as a form,
// unless it has a `text` to send.
Result<std::string> fetch(const Remote& remote, const std::string& route, const Parameters& parameters = {},
                          Method method = Method::get, const std::optional<std::string>& text = {});
inline Error foreign_answer(const std::exception& exception) {
  return {fmt::format("the answer is not that of this release of the exporter: {}", exception.what())};
}

// An answer of any type, or why there is none.
using AnyReply = Result<std::shared_ptr<void>>;

template <class Answer>
AnyReply any_reply(Result<Answer> answer) {
  if (!answer) return fail(answer.error());
  return std::shared_ptr<void>(std::make_shared<Answer>(std::move(*answer)));
}

// Asks many daemons, as many at once as the process's limits allow, and gives each the remote's timeout. It returns in
// time whatever hangs, so `ask` must own what it uses. A failure does not name its daemon.
using AskDaemon = std::function<AnyReply(const Remote&)>;
std::vector<AnyReply> ask_daemons(const Remote& remote, const std::vector<std::string>& urls, const AskDaemon& ask,
                                  std::size_t most_at_once = SIZE_MAX, const Cancelled& cancelled = {});

template <class Answer>
Result<Answer> as(const AnyReply& reply) {
  if (!reply) return fail(reply.error());
  return std::move(*static_cast<Answer*>(reply->get()));
}

// Fails for the answer of another program.
template <class Answer>
Result<Answer> parse_answer(const std::string& text) try {
  return answers::Json::parse(text).get<Answer>();
} catch (const answers::Json::exception& exception) {
  return fail(foreign_answer(exception));
}

// Some of its threads may still wait, as for the resolver. The process then ends here, without its destructors.
Result<int> exit_if_threads_hang(Result<int> status);

// "head:9315". Empty for a URL that cannot be understood.
std::string authority_of(const std::string& url);

}  // namespace ibx::app
