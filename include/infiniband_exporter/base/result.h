#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

// Declared ahead of its header, so that dropping a Result unread does not compile.
namespace tl {
template <class T, class E>
class [[nodiscard]] expected;
}  // namespace tl

#include <tl/expected.hpp>

namespace ibx {

struct Error {
  enum class Cause : std::uint8_t {
    failed,
    timed_out,
    unavailable,  // Nothing is broken: the thing is not there, or is not ours to open.
  };

  std::string message;  // One line that an operator can act on.
  Cause cause = Cause::failed;
};

template <class T = void>
using Result = tl::expected<T, Error>;

inline tl::unexpected<Error> fail(Error error) { return tl::unexpected<Error>(std::move(error)); }

template <class... Args>
tl::unexpected<Error> fail(Error::Cause cause, fmt::format_string<Args...> format, Args&&... args) {
  return fail(Error{fmt::format(format, std::forward<Args>(args)...), cause});
}

template <class... Args>
tl::unexpected<Error> fail(fmt::format_string<Args...> format, Args&&... args) {
  return fail(Error{fmt::format(format, std::forward<Args>(args)...)});
}

// For an error that is the exporter's trouble, whatever caused it.
inline tl::unexpected<Error> fail_as_unavailable(const Error& error) {
  return fail(Error{error.message, Error::Cause::unavailable});
}

// Polled by long work; true means that nobody wants the result any more.
using Cancelled = std::function<bool()>;

// strerror, safe to call from any thread.
std::string errno_text(int number);

}  // namespace ibx
