#include "infiniband_exporter/formats/csv.h"

#include <csv.h>

#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

constexpr std::string_view kFormulaStarts = "=+-@'";

}  // namespace

std::string csv_line(const std::vector<std::string>& cells) {
  std::vector<std::string> written;
  for (const std::string& cell : cells) {
    // Opened with another separator, a spreadsheet starts a cell after that too.
    std::string text;
    bool starts_cell = true;
    for (const char letter : printable(cell)) {
      if (starts_cell && kFormulaStarts.find(letter) != std::string_view::npos) text += '\'';
      starts_cell = letter == ';' || (starts_cell && (letter == ' ' || letter == '"'));
      text += letter;
    }
    std::string& quoted = written.emplace_back(csv_write(nullptr, 0, text.data(), text.size()), '\0');
    csv_write(quoted.data(), quoted.size(), text.data(), text.size());
    if (text.find_first_of("\",;") == std::string::npos) quoted = text;
  }
  return join(written, ",") + '\n';
}

}  // namespace ibx::formats
