#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ibx::formats {

// One line. A cell that a spreadsheet would take for a formula gets an apostrophe in front.
std::string csv_line(const std::vector<std::string>& cells);

// A spreadsheet has no more columns. Of a longer row, `take` gets one cell more than this.
inline constexpr std::size_t kMostCsvCells = 16384;

// The inverse: it takes that apostrophe off again, and trims each cell. `take` gets the first and the last line of a
// row, counted from 1, and returns whether to go on.
using TakeRow =
    std::function<bool(const std::vector<std::string>& cells, std::size_t first_line, std::size_t last_line)>;
void read_csv(std::string_view text, char delimiter, const TakeRow& take);

}  // namespace ibx::formats
