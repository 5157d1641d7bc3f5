#pragma once

#include <concepts>
#include <functional>
#include <string_view>
#include <utility>

namespace ibx::metrics {

struct Deflated;

// Takes a body piece by piece. Its functions return false once the reader is gone.
struct Sink {
  template <std::predicate<std::string_view> Write>
  Sink(Write write) : write_text(std::move(write)) {}  // NOLINT(google-explicit-constructor)

  bool operator()(std::string_view text) const { return write_text(text); }

  std::function<bool(std::string_view)> write_text;
  std::function<bool(const Deflated&)> write_deflated;  // Empty unless the body is being compressed.
};

}  // namespace ibx::metrics
