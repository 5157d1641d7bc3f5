#pragma once

#include <cctype>
#include <string_view>

namespace ibx::app {

// What an anonymous report may keep as it is. All else is replaced.

// A member of JSON, or a label of a metric, whose values come from this program, a driver, or a model's data sheet.
bool is_harmless_key(std::string_view key);

// A word of this program's own messages, a number with its unit, or a name that the kernel gives to a device.
bool is_harmless_word(std::string_view word);
bool is_kernel_name(std::string_view word);

inline bool is_word_letter(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '_' || letter >= 0x80;
}

}  // namespace ibx::app
