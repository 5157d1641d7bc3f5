#include "infiniband_exporter/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>

#include "infiniband_exporter/base/text.h"

namespace ibx::log {
namespace {

constexpr std::array<std::string_view, 4> kLevelNames{"debug", "info", "warn", "error"};
constexpr std::array kSpdlogLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
constexpr Duration kRepeatInterval = 1min;

struct Output {
  spdlog::logger logger{"", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  Format format = Format::logfmt;
  bool conditions = true;

  Output() { use(format); }

  void use(Format chosen) {
    format = chosen;
    logger.set_pattern(format == Format::json ? R"({"ts":"%Y-%m-%dT%H:%M:%S.%eZ"%v})" : "ts=%Y-%m-%dT%H:%M:%S.%eZ%v",
                       spdlog::pattern_time_type::utc);
  }
};

// Never destroyed: a thread that is stuck in a read may still log while the process exits.
Output& output() {
  static auto* const instance = new Output;
  return *instance;
}

// Both formats quote the way JSON does.
std::string quoted(std::string_view value) {
  std::string escaped;
  for (const char c : value) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return '"' + printable(escaped) + '"';
}

void append_field(std::string& line, std::string_view key, std::string_view value) {
  const std::string text = quoted(value);
  if (output().format == Format::json) {
    line += fmt::format(",\"{}\":{}", key, text);
  } else {
    const bool bare = !value.empty() && text.find_first_of(" =\\") == std::string::npos;
    line += fmt::format(" {}={}", key, bare ? text.substr(1, text.size() - 2) : text);
  }
}

}  // namespace

void configure(Level lowest, Format format, bool conditions) {
  output().use(format);
  output().conditions = conditions;
  output().logger.set_level(kSpdlogLevels[static_cast<std::size_t>(lowest)]);
}

void write(Level level, std::string_view message, Fields fields) {
  const auto index = static_cast<std::size_t>(level);
  if (!output().logger.should_log(kSpdlogLevels[index])) return;
  std::string line;
  append_field(line, "level", kLevelNames[index]);
  append_field(line, "msg", message);
  for (const Field& field : fields) append_field(line, field.key, field.value);
  output().logger.log(kSpdlogLevels[index], spdlog::string_view_t(line));
}

void Condition::report(const std::string& description) {
  const std::scoped_lock lock(mutex_);
  if (description == logged_ || !output().conditions) return;
  if (description.empty()) {
    info(ends_);
  } else {
    if (logged_at_ && Steady::now() - *logged_at_ < kRepeatInterval) return;
    logged_at_ = Steady::now();
    warn(begins_, {{"err", description}});
  }
  logged_ = description;
}

}  // namespace ibx::log
