#pragma once

#include <string>
#include <string_view>

// What is done to every line of a log that may matter, sixteen bytes at a time. The standard library's search stops at
// each occurrence of a word's first letter, and took most of the time on a log that is full of errors.
namespace ibx::formats {

// As std::string_view's find().
std::size_t find_words(std::string_view line, std::string_view words, std::size_t from = 0);
inline bool holds(std::string_view line, std::string_view words) {
  return find_words(line, words) != std::string_view::npos;
}

// The alternatives are separated by '|'.
bool holds_any(std::string_view line, std::string_view alternatives);

// Only printable ASCII, and no two spaces in a row.
bool is_plain(std::string_view line);

void assign_lower_case(std::string& lower, std::string_view line);

}  // namespace ibx::formats
