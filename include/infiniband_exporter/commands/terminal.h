#pragma once

#include <string>
#include <string_view>

namespace ibx::app {

// In a colour of ECMA-48, such as "1;31", if a person who wants colours reads standard output.
std::string painted(std::string_view colour, std::string_view words);

// One line on standard error that rewrites itself, if someone is watching.
void show_progress(std::string_view text);

}  // namespace ibx::app
