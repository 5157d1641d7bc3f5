#pragma once

#include <regex>

// std::regex takes the compiler seconds in each module that constructs one, so only this one does.
namespace ibx {

// Throws std::regex_error.
std::regex compile_pattern(const std::string& pattern);

// A pattern that matches this text, and no other.
std::string pattern_for_only(const std::string& text);

}  // namespace ibx
