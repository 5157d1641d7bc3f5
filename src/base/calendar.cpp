#include "infiniband_exporter/base/calendar.h"

#include <fmt/chrono.h>

#include <ctime>
#include <regex>
#include <set>

#include "infiniband_exporter/base/text.h"

namespace ibx {
namespace {

std::time_t whole_seconds(WallTime time) {
  return std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
}

WallTime from_seconds(std::time_t seconds) { return WallTime(std::chrono::seconds(seconds)); }

WallTime from_local(std::tm fields) {
  fields.tm_isdst = -1;
  return from_seconds(std::mktime(&fields));
}

// `fields` has today's date.
WallTime choose_day(std::tm fields, WallTime now, WallTime not_before) {
  if (from_local(fields) > now) --fields.tm_mday;
  if (from_local(fields) < not_before) ++fields.tm_mday;
  return from_local(fields);
}

}  // namespace

std::string format_rfc3339(WallTime time) {
  const auto milliseconds = (time - from_seconds(whole_seconds(time))).count();
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(whole_seconds(time)), milliseconds);
}

std::string format_local(WallTime time) {
  return fmt::format("{:%Y-%m-%d %H:%M:%S}", fmt::localtime(whole_seconds(time)));
}

std::optional<Duration> parse_age(std::string_view text) {
  constexpr std::uint64_t kMostDays = 3650;
  if (text.ends_with(" ago")) text.remove_suffix(4);
  for (const auto& [unit, days] : {std::pair('d', 1U), std::pair('w', 7U)}) {
    const auto count = text.ends_with(unit) ? parse_decimal(text.substr(0, text.size() - 1)) : std::nullopt;
    if (count && *count <= kMostDays / days) return static_cast<int>(*count * days) * 24h;
  }
  const auto age = parse_duration(text);
  return age ? std::optional(*age) : std::nullopt;
}

Result<WallTime> parse_moment(std::string_view text, WallTime now, WallTime not_before) {
  enum Part : std::uint8_t {
    year = 1,
    month,
    day,
    hour,
    minute,
    second,
    fraction,
    zone,
    sign,
    zone_hours,
    zone_minutes
  };
  // A space may stand for the zone's plus, which is what a URL makes of it.
  static const std::regex pattern(
      R"((?:(\d{4})[-/](\d\d?)[-/](\d\d?)(?:$|t| +))?)"
      R"((?:([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(\.\d{1,9})?)? ?(z|([-+ ])(\d\d):?(\d\d))?)?)");
  constexpr std::size_t kLongestMoment = 64;
  const std::string typed = to_lower(trim(text));
  if (typed == "now") return now;
  if (const auto age = parse_age(typed)) return now - std::chrono::floor<WallTime::duration>(*age);
  std::smatch parts;
  if (typed.empty() || typed.size() > kLongestMoment || !std::regex_match(typed, parts, pattern) ||
      (parts[zone].matched && !parts[year].matched)) {
    return fail("\"{}\" is not a time such as 2h, 03:00, 2026-12-24 03:00 or 2026-12-24T02:00:00Z", text);
  }
  const auto number = [&](Part part) { return static_cast<int>(parse_decimal(parts[part].str()).value_or(0)); };
  std::tm fields = fmt::localtime(whole_seconds(now));
  fields.tm_hour = number(hour);
  fields.tm_min = number(minute);
  fields.tm_sec = number(second);
  if (!parts[year].matched) return choose_day(fields, now, not_before);
  if (!(std::chrono::year(number(year)) / number(month) / number(day)).ok())
    return fail("\"{}\" is no day of the calendar", text);
  fields.tm_year = number(year) - 1900;
  fields.tm_mon = number(month) - 1;
  fields.tm_mday = number(day);
  const auto rest = std::chrono::round<WallTime::duration>(parse_double(parts[fraction].str()).value_or(0) * 1.0s);
  if (!parts[zone].matched) return from_local(fields) + rest;
  const auto ahead = (number(zone_hours) * 60min + number(zone_minutes) * 1min) * (parts[sign] == "-" ? -1 : 1);
  return from_seconds(::timegm(&fields)) + rest - ahead;
}

Result<WallTime> parse_date(std::string_view text) {
  constexpr std::size_t kLongestDate = 64;
  std::string typed = to_lower(trim(text.substr(0, kLongestDate)));
  if (typed.ends_with(" utc")) typed.replace(typed.size() - 4, 4, "z");
  std::erase(typed, ',');
  std::set<std::string> readings;
  for (const char* format : {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y",
                             "%m-%d-%Y", "%d %b %Y", "%d-%b-%Y", "%b %d %Y", "%a %d %b %Y", "%a %b %d %Y"}) {
    std::tm fields{};
    const char* rest = ::strptime(typed.c_str(), format, &fields);
    if (rest == nullptr || fields.tm_year < 100 || (*rest != '\0' && *rest != ' ' && *rest != 't')) continue;
    std::string time = rest;
    for (const char* clock : {" %I:%M:%S %p", " %I:%M %p", " %I %p"}) {
      std::tm hours{};
      if (const char* end = ::strptime(rest, clock, &hours); end != nullptr && *end == '\0')
        time = fmt::format(" {:%H:%M:%S}", hours);
    }
    readings.insert(fmt::format("{}-{:02}-{:02}{}", fields.tm_year + 1900, fields.tm_mon + 1, fields.tm_mday, time));
  }
  if (readings.size() > 1)
    return fail("\"{}\" can be {} or {}; write the one that is meant", text, *readings.begin(), *readings.rbegin());
  const auto moment = parse_moment(readings.empty() ? "" : *readings.begin(), {});
  return moment ? moment : fail("\"{}\" is not a date such as 2027-01-31 18:00", text);
}

}  // namespace ibx
