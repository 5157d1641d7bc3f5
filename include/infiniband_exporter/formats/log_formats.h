#pragma once

#include <span>

#include "infiniband_exporter/formats/log_entry.h"
#include "infiniband_exporter/formats/log_text.h"

namespace ibx::formats {

// One kind of message, in lower case. Most rows have the words of libibverbs or libc, whoever prints them.
struct LogFormat {
  // Its longest word, by which LogSieve finds it.
  std::string_view key() const;

  std::string_view anchor;  // What every such line holds, from the start of a word.
  LogKind kind;
  std::string_view also{};  // It must hold one of these too. They are separated by '|'.
  std::string_view and_also{};
  LogStep step = LogStep::other;
  LogEvent event = LogEvent::harmless;
  std::optional<unsigned> status{};
  unsigned more_lines = 0;  // So many following lines may belong to it.
};

// The first that fits a line counts.
std::span<const LogFormat> log_formats();

// Where the format's anchor stands in a line that fits it. The line is in lower case.
std::optional<std::size_t> find_format(const LogFormat& format, std::string_view line);

}  // namespace ibx::formats
