#include "infiniband_exporter/formats/log_stamp.h"

#include <algorithm>
#include <array>

#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

// What stands before the time of day. Y, M and D are digits, b is a month's name, L is glog's level, and ? a separator.
constexpr auto kDates =
    std::to_array<std::string_view>({"YYYY-MM-DD?", "YYYY/MM/DD?", "MM/DD/YYYY?", "DD.MM.YYYY?", "LYYYYMMDD ", "LMMDD ",
                                     "[LMDD ", "bbb DD ", "bbb D ", "MM-DD ", "MM/DD "});
constexpr std::string_view kMonths = "JanFebMarAprMayJunJulAugSepOctNovDec";

// -1 unless that many digits stand there.
int digits_at(std::string_view text, std::size_t at, std::size_t count) {
  const auto number = at + count <= text.size() ? parse_decimal(text.substr(at, count)) : std::nullopt;
  return number ? static_cast<int>(*number) : -1;
}

std::optional<LogStamp> date_of(std::string_view text, std::string_view shape) {
  int year = 0;
  int month = 0;
  int day = 0;
  if (shape.starts_with('b')) {
    const std::size_t at = kMonths.find(text.substr(0, 3));
    if (at == std::string_view::npos || at % 3 != 0) return std::nullopt;
    month = static_cast<int>(at / 3) + 1;
  }
  for (std::size_t at = 0; at < shape.size(); ++at) {
    int* number = nullptr;
    if (shape[at] == 'Y') number = &year;
    if (shape[at] == 'M') number = &month;
    if (shape[at] == 'D') number = &day;
    std::string_view allowed = number != nullptr ? "0123456789" : shape.substr(at, 1);
    if (shape[at] == 'L') allowed = "IWEF";
    if (shape[at] == '?') allowed = " T_-";
    if (shape[at] != 'b' && allowed.find(text[at]) == std::string_view::npos) return std::nullopt;
    if (number != nullptr) *number = *number * 10 + (text[at] - '0');
  }
  if (month < 1 || month > 12 || day < 1 || day > 31) return std::nullopt;
  LogStamp stamp{.has_year = year >= 1970 && year < 2200};
  stamp.fields.tm_year = year - 1900;
  stamp.fields.tm_mon = month - 1;
  stamp.fields.tm_mday = day;
  return stamp;
}

// Removes it from the text.
std::chrono::milliseconds take_fraction(std::string_view& text) {
  if (text.size() < 2 || (text[0] != '.' && text[0] != ',') || !is_digit(text[1])) return {};
  const std::size_t end = std::min(text.find_first_not_of("0123456789", 1), text.size());
  const std::string digits = std::string(text.substr(1, end - 1)) + "00";
  text.remove_prefix(end);
  return std::chrono::milliseconds(digits_at(digits, 0, 3));
}

// The stamp whose time of day begins at `at`.
std::optional<LogStamp> stamp_around(std::string_view line, std::size_t at) {
  const int hour = digits_at(line, at, 2);
  const int minute = digits_at(line, at + 3, 2);
  const int second = digits_at(line, at + 6, 2);
  if (std::min({hour, minute, second}) < 0 || hour > 23 || minute > 59 || second > 60 || line[at + 5] != ':')
    return std::nullopt;
  for (const std::string_view shape : kDates) {
    auto stamp = shape.size() <= at ? date_of(line.substr(at - shape.size(), shape.size()), shape) : std::nullopt;
    if (!stamp) continue;
    stamp->fields.tm_hour = hour;
    stamp->fields.tm_min = minute;
    stamp->fields.tm_sec = second;
    std::string_view rest = line.substr(at + 8);
    stamp->fraction = take_fraction(rest);
    // In PyTorch's C++ the digits after the point are not a part of that second.
    if (shape == "[LMDD " || (shape == "LMMDD " && line.substr(0, at - shape.size()).ends_with('[')))
      stamp->fraction = {};
    stamp->zone = zone_at(rest.substr(rest.starts_with(' ') ? 1 : 0));
    if (const int year = digits_at(rest, 1, 4);
        shape.starts_with('b') && rest.starts_with(' ') && year >= 1970 && year < 2200) {
      stamp->fields.tm_year = year - 1900;
      stamp->has_year = true;
    }
    return stamp;
  }
  return std::nullopt;
}

// UCX has "[1741166219.104001]", and libfabric "libfabric:PID:1741166219:". The kernel's time since boot is shorter.
std::optional<LogStamp> unix_stamp_at(std::string_view line, std::size_t at) {
  const auto seconds = line.size() > at + 10 && line[at] == '1' ? parse_decimal(line.substr(at, 10)) : std::nullopt;
  if (!seconds) return std::nullopt;
  std::string_view rest = line.substr(at + 10);
  LogStamp stamp{.fraction = take_fraction(rest), .zone = 0min, .has_year = true};
  const bool is_libfabrics = rest.starts_with(':') && line.substr(0, at).find("libfabric:") != std::string_view::npos;
  if (line[at - 1] == '[' ? !rest.starts_with(']') : !is_libfabrics) return std::nullopt;
  const auto time = static_cast<std::time_t>(*seconds);
  ::gmtime_r(&time, &stamp.fields);
  return stamp;
}

}  // namespace

WallTime LogStamp::resolve(Zone readers_zone, WallTime not_after) const {
  const Zone ahead = zone ? zone : readers_zone;
  const auto in_year = [&](int year) {
    std::tm moment = fields;
    moment.tm_year = year;
    moment.tm_isdst = -1;
    return WallTime(std::chrono::seconds(ahead ? ::timegm(&moment) : std::mktime(&moment))) + fraction -
           ahead.value_or(0min);
  };
  if (has_year) return in_year(fields.tm_year);
  const int year =
      static_cast<int>(std::chrono::year_month_day(std::chrono::floor<std::chrono::days>(not_after)).year()) - 1900;
  return in_year(year) <= not_after ? in_year(year) : in_year(year - 1);
}

std::optional<std::chrono::minutes> zone_at(std::string_view text) {
  if (text.starts_with("UTC") ||
      (text.starts_with('Z') && (text.size() == 1 || std::isalpha(static_cast<unsigned char>(text[1])) == 0)))
    return 0min;
  if (!text.starts_with('+') && !text.starts_with('-')) return std::nullopt;
  const int hours = digits_at(text, 1, 2);
  const int minutes = digits_at(text, text.find(':') == 3 ? 4 : 3, 2);
  if (hours < 0 || hours > 14 || minutes < 0 || minutes % 15 != 0) return std::nullopt;
  return std::chrono::minutes(hours * 60 + minutes) * (text[0] == '-' ? -1 : 1);
}

std::optional<LogStamp> stamp_in(std::string_view line) {
  std::optional<LogStamp> first;
  for (std::size_t at = line.find_first_of(":["); at != std::string_view::npos; at = line.find_first_of(":[", at + 1)) {
    std::optional<LogStamp> stamp = unix_stamp_at(line, at + 1);
    if (!stamp && line[at] == ':' && at >= 2) stamp = stamp_around(line, at - 2);
    if (stamp && stamp->zone) return stamp;
    if (!first) first = stamp;
  }
  return first;
}

}  // namespace ibx::formats
