#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace ibx::metrics {

// Takes the next piece of a body. False means that the reader is gone.
using Sink = std::function<bool(std::string_view)>;

// Text that is compressed already. It refers to nothing before it, so it fits anywhere in a gzip stream.
struct Deflated {
  static Deflated of(std::string_view text);

  std::string bytes{};
  std::uint32_t crc = 0;  // These two are of the text.
  std::size_t length = 0;
};

// Writes one gzip stream. Each function returns false if the sink has refused something.
class Gzip {
 public:
  explicit Gzip(Sink sink);

  bool write(std::string_view text);
  bool write(const Deflated& piece);
  bool finish();

 private:
  Sink sink_;
  Deflated whole_;  // Its bytes are those that the sink has yet to get.
};

}  // namespace ibx::metrics
