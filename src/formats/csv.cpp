#include "infiniband_exporter/formats/csv.h"

#include <csv.h>

#include "infiniband_exporter/base/text.h"

namespace ibx::formats {
namespace {

constexpr std::string_view kFormulaStarts = "=+-@'";

struct Reader {
  static void take_cell(void* bytes, std::size_t length, void* self) {
    std::vector<std::string>& cells = static_cast<Reader*>(self)->cells;
    if (cells.size() > kMostCsvCells) return;
    std::string& cell = cells.emplace_back();
    constexpr std::string_view kNoBreakSpace = "\u00a0";
    for (std::string_view text(static_cast<const char*>(bytes), length); !text.empty();) {
      const bool is_guard = text.size() > 1 && text[0] == '\'' &&
                            kFormulaStarts.find(text[1]) != std::string_view::npos &&
                            (trim(cell).empty() || trim(cell).ends_with(';'));
      if (is_guard) text.remove_prefix(1);
      const bool is_space = consume(text, kNoBreakSpace);
      cell += is_space ? ' ' : text.front();
      if (!is_space) text.remove_prefix(1);
    }
    cell = valid_utf8(trim(cell));
  }

  static void take_row(int /*ending*/, void* self) {
    Reader& reader = *static_cast<Reader*>(self);
    reader.goes_on =
        reader.goes_on && (reader.cells.empty() || reader.take(reader.cells, reader.first_line, reader.line));
    reader.cells.clear();
    reader.first_line = reader.line + 1;
  }

  const TakeRow& take;
  std::vector<std::string> cells{};
  std::size_t line = 0;
  std::size_t first_line = 1;
  bool goes_on = true;
};

}  // namespace

void read_csv(std::string_view text, char delimiter, const TakeRow& take) {
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  csv_set_delim(&parser, delimiter);
  csv_set_blk_size(&parser, 1U << 16U);
  Reader reader{take};
  while (!text.empty() && reader.goes_on) {
    ++reader.line;
    for (const std::string_view piece : {next_line(text), std::string_view("\n")})
      csv_parse(&parser, piece.data(), piece.size(), Reader::take_cell, Reader::take_row, &reader);
  }
  csv_fini(&parser, Reader::take_cell, Reader::take_row, &reader);
  csv_free(&parser);
}

std::string csv_line(const std::vector<std::string>& cells) {
  std::vector<std::string> written;
  for (const std::string& cell : cells) {
    // Opened with another separator, a spreadsheet starts a cell after that too.
    std::string text;
    bool starts_cell = !cell.starts_with('-') || !parse_double(cell);  // A negative number is no formula.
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
