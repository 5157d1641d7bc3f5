#pragma once

#include <string>
#include <vector>

namespace ibx::formats {

// One line. A cell that a spreadsheet would take for a formula gets an apostrophe in front.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace ibx::formats
