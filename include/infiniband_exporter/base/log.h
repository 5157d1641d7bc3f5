#pragma once

#include <cstdint>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "infiniband_exporter/base/time.h"

namespace ibx::log {

enum class Level : std::uint8_t { debug, info, warn, error, none };
enum class Format : std::uint8_t { logfmt, json };

struct Field {
  std::string_view key;
  std::string value;  // Any bytes: the logger escapes them.
};
using Fields = std::initializer_list<Field>;

// Call before other threads start. Lines go to standard error.
void configure(Level lowest, Format format, bool conditions = true);

void write(Level level, std::string_view message, Fields fields = {});
inline void debug(std::string_view message, Fields fields = {}) { write(Level::debug, message, fields); }
inline void info(std::string_view message, Fields fields = {}) { write(Level::info, message, fields); }
inline void warn(std::string_view message, Fields fields = {}) { write(Level::warn, message, fields); }
inline void error(std::string_view message, Fields fields = {}) { write(Level::error, message, fields); }

// Keeps a problem that is met on every scrape from filling the log: it is logged when it begins, when its
// description changes (at most once a minute) and when it ends. Thread-safe.
class Condition {
 public:
  Condition(std::string begins, std::string ends) : begins_(std::move(begins)), ends_(std::move(ends)) {}

  // An empty description means that all is well.
  void report(const std::string& description);

 private:
  std::string begins_;
  std::string ends_;
  std::mutex mutex_;
  std::string logged_;
  std::optional<Time> logged_at_;
};

}  // namespace ibx::log
