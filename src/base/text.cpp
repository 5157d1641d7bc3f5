#include "infiniband_exporter/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace ibx {
namespace {

constexpr std::string_view kSpace = " \t\r\n\v\f";
constexpr char32_t kReplacement = 0xfffd;

template <class Number, class... Base>
std::optional<Number> parse_whole(std::string_view text, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

bool consume_hex_prefix(std::string_view& text) { return consume(text, "0x") || consume(text, "0X"); }

// Removes one code point from a text that is not empty, or one byte if it starts with invalid UTF-8.
char32_t next_code_point(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const std::size_t trailing = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < trailing) return kReplacement;
  char32_t value = lead & (0x3fU >> trailing);
  for (const char byte : text.substr(0, trailing)) {
    if ((static_cast<unsigned char>(byte) & 0xc0U) != 0x80) return kReplacement;
    value = value << 6U | (static_cast<unsigned char>(byte) & 0x3fU);
  }
  constexpr std::array<char32_t, 4> kLowest{0, 0x80, 0x800, 0x10000};
  if (value < kLowest[trailing] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff)) return kReplacement;
  text.remove_prefix(trailing);
  return value;
}

bool steers_terminal(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

}  // namespace

std::string_view trim(std::string_view text) {
  const auto first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return text.substr(text.size());
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view next_word(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
  const std::string_view word = text.substr(0, text.find_first_of(kSpace));
  text.remove_prefix(word.size());
  return word;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (;;) {
    const auto end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const auto* end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
    lines.emplace_back(text.begin(), end);
    text.remove_prefix(lines.back().size());
    if (!consume(text, "\r\n") && !text.empty()) text.remove_prefix(1);
  }
  return lines;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::optional<std::uint64_t> parse_decimal(std::string_view text) { return parse_whole<std::uint64_t>(text, 10); }

std::optional<std::uint64_t> parse_hex(std::string_view text) {
  consume_hex_prefix(text);
  return parse_whole<std::uint64_t>(text, 16);
}

std::optional<std::uint64_t> parse_integer(std::string_view text) {
  const int base = consume_hex_prefix(text) ? 16 : 10;
  return parse_whole<std::uint64_t>(text, base);
}

std::optional<double> parse_double(std::string_view text) {
  const auto value = parse_whole<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

void append_utf8(std::string& text, char32_t code_point) {
  constexpr std::array<unsigned, 4> kLead{0, 0xc0, 0xe0, 0xf0};
  unsigned trailing = code_point >= 0x10000 ? 3 : code_point >= 0x800 ? 2 : code_point >= 0x80 ? 1 : 0;
  text += static_cast<char>(kLead[trailing] | code_point >> (6 * trailing));
  while (trailing-- > 0) text += static_cast<char>(0x80U | (code_point >> (6 * trailing) & 0x3fU));
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) append_utf8(valid, next_code_point(text));
  return valid;
}

std::string printable(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const char32_t code_point = next_code_point(text);
    if (steers_terminal(code_point)) {
      safe += fmt::format("\\u{:04x}", static_cast<unsigned>(code_point));
    } else {
      append_utf8(safe, code_point);
    }
  }
  return safe;
}

}  // namespace ibx
