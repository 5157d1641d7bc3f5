#include "infiniband_exporter/base/log.h"

#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>

#include "infiniband_exporter/base/text.h"

namespace ibx::log {
namespace {

constexpr std::array<std::string_view, 4> kLevelNames{"debug", "info", "warn", "error"};
constexpr std::array kSpdlogLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err,
                                   spdlog::level::off};
constexpr Duration kRepeatInterval = 1min;

// Drops a line rather than wait for a reader that has stopped: a sweep, or the exit, may be behind it.
class StandardError final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  std::atomic<std::uint64_t> dropped = 0;  // Since the last line that was written.

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    constexpr int kTimeoutMilliseconds = 200;
    for (std::size_t done = 0; done < line.size();) {
      pollfd stream{STDERR_FILENO, POLLOUT, 0};
      const bool has_room = ::poll(&stream, 1, dropped == 0 ? kTimeoutMilliseconds : 0) > 0;
      const ssize_t written =
          has_room ? ::write(STDERR_FILENO, line.data() + done, std::min<std::size_t>(line.size() - done, PIPE_BUF))
                   : 0;
      if (written <= 0) {
        ++dropped;
        return;
      }
      done += static_cast<std::size_t>(written);
    }
    dropped = 0;
  }

  void flush_() override {}
};

struct Output {
  std::shared_ptr<StandardError> sink = std::make_shared<StandardError>();
  spdlog::logger logger{"", sink};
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
  if (const std::uint64_t dropped = output().sink->dropped)
    append_field(line, "dropped_before", std::to_string(dropped));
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
