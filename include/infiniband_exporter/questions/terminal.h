#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ibx::app {

inline constexpr std::string_view kDim = "2";
// In a colour of ECMA-48, such as "1;31", if a person who wants colours reads standard output.
std::string painted(std::string_view colour, std::string_view words);

using Table = std::vector<std::vector<std::string>>;

// In columns, without those that are empty below the first row. Cells may be untrusted.
std::string aligned(const Table& rows);

// One line on standard error that rewrites itself, if someone is watching.
void show_progress(std::string_view text);

}  // namespace ibx::app
