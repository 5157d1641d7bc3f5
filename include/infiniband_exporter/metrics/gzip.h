#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "infiniband_exporter/metrics/sink.h"

namespace ibx::metrics {

// Text that is compressed already. It refers to nothing before it, so it fits anywhere in a gzip stream.
struct Deflated {
  static Deflated of(std::string_view text);

  std::string bytes{};
  std::uint32_t crc = 0;  // These two are of the text.
  std::size_t length = 0;
};

// Sends what `body` writes to `sink`, as one gzip stream. False if either of them failed.
bool write_gzipped(const std::function<bool(const Sink&)>& body, const Sink& sink);

}  // namespace ibx::metrics
