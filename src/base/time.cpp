#include "infiniband_exporter/base/time.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "infiniband_exporter/base/text.h"

namespace ibx {
namespace {

constexpr std::string_view kNumberCharacters = "0123456789.";
constexpr std::array<std::pair<std::string_view, Duration>, 8> kUnits{
    {{"ns", 1ns}, {"us", 1us}, {"\u00b5s", 1us}, {"\u03bcs", 1us}, {"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"h", 1h}}};

std::string_view take(std::string_view& text, std::size_t length) {
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

double unix_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Duration Clock::unix_offset() const {
  return std::chrono::system_clock::now().time_since_epoch() - Steady::now().time_since_epoch();
}

std::string Clock::boot_id() const {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

const Clock& system_clock() {
  static const Clock* const clock = new Clock;  // Never destroyed: detached threads use it while the process exits.
  return *clock;
}

Result<Duration> parse_duration(std::string_view text) {
  std::string_view rest = text;
  consume(rest, "+");
  if (rest == "0") return Duration::zero();
  long double nanoseconds = 0;
  do {
    const auto number = parse_double(take(rest, rest.find_first_not_of(kNumberCharacters)));
    const std::string_view suffix = take(rest, rest.find_first_of(kNumberCharacters));
    const auto* unit = std::ranges::find(kUnits, suffix, [](const auto& entry) { return entry.first; });
    if (!number || unit == kUnits.end()) return fail("\"{}\" is not a duration such as 500ms, 5s or 1m30s", text);
    nanoseconds += static_cast<long double>(*number) * static_cast<long double>(unit->second.count());
  } while (!rest.empty());
  if (nanoseconds > static_cast<long double>(kLongestDuration.count())) return fail("\"{}\" is over ten years", text);
  return Duration(std::llround(nanoseconds));
}

std::string format_duration(Duration duration) {
  if (duration < 1s) return fmt::format("{}ms", duration / 1ms);
  const auto seconds = std::chrono::round<std::chrono::seconds>(duration).count();
  if (seconds < 60) return fmt::format("{}s", seconds);
  const bool hours = seconds >= 3600;
  const auto small_units = hours ? seconds / 60 : seconds;
  std::string text = fmt::format("{}{}", small_units / 60, hours ? 'h' : 'm');
  if (small_units % 60 != 0) text += fmt::format("{}{}", small_units % 60, hours ? 'm' : 's');
  return text;
}

std::string spell_duration(Duration duration) {
  if (duration >= 72h) return fmt::format("{} days", std::chrono::round<std::chrono::days>(duration).count());
  if (duration >= 1min) return format_duration(duration);
  return fmt::format("{} s", std::chrono::round<std::chrono::seconds>(std::max<Duration>(duration, 1s)).count());
}

}  // namespace ibx
