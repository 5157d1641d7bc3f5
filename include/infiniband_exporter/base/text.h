#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ibx {

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::string_view trim(std::string_view text);

// Removes `prefix` from the front of `text`, if it is there.
bool consume(std::string_view& text, std::string_view prefix);

// Removes and returns the first word of `text`; empty at the end.
std::string_view next_word(std::string_view& text);

std::vector<std::string_view> split(std::string_view text, char separator);

// Lines end in LF, CRLF or CR; the last one needs no ending.
std::vector<std::string_view> split_lines(std::string_view text);
std::string_view next_line(std::string_view& text);  // Removes it, with its ending.

std::string join(const std::vector<std::string>& parts, std::string_view separator);

// "leaf2" before "leaf10".
bool is_naturally_before(const std::string& first, const std::string& second);

std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
std::size_t edit_distance(std::string_view from, std::string_view to);

// The whole text must be the number. Leading zeros never mean octal.
std::optional<std::uint64_t> parse_decimal(std::string_view text);
std::optional<std::uint64_t> parse_hex(std::string_view text);      // "0x" is optional.
std::optional<std::uint64_t> parse_integer(std::string_view text);  // Hexadecimal after "0x", else decimal.
std::optional<double> parse_double(std::string_view text);          // Finite values only.

// Replaces each sequence that is not valid UTF-8 with U+FFFD.
std::string valid_utf8(std::string_view text);

// Valid UTF-8 that cannot steer a terminal: control and bidirectional characters become \u escapes.
std::string printable(std::string_view text);

// Quotes it for a POSIX shell, unless it needs no quotes.
std::string shell_word(std::string_view text);

std::string counted(std::size_t count, std::string_view one, std::string_view many);  // "1 switch", "2 switches"
std::string join_some(const std::vector<std::string>& parts, std::size_t most = 5);   // "a, b and 7 more"

}  // namespace ibx
