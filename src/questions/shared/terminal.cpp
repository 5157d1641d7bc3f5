#include "infiniband_exporter/questions/terminal.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {
namespace {

bool is_terminal(int fd) {
  const char* terminal = std::getenv("TERM");
  return ::isatty(fd) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

std::string painted(std::string_view colour, std::string_view words) {
  static const bool coloured = is_terminal(STDOUT_FILENO) && std::getenv("NO_COLOR") == nullptr;
  return coloured ? fmt::format("\x1b[{}m{}\x1b[0m", colour, words) : std::string(words);
}

std::string aligned(const Table& rows) {
  const auto width_of = [](const std::string& cell) {
    return static_cast<std::size_t>(
        std::ranges::count_if(printable(cell), [](char byte) { return (byte & 0xc0) != 0x80; }));
  };
  std::map<std::size_t, std::size_t> widths;
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (&row != rows.data() && !row[column].empty())
        widths[column] = std::max({widths[column], width_of(row[column]), width_of(rows.front().at(column))});
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (const auto& [column, width] : widths)
      line += printable(row.at(column)) + std::string(width + 2 - width_of(row[column]), ' ');
    line.erase(line.find_last_not_of(' ') + 1);
    text += (&row == rows.data() ? painted("2", line) : line) + '\n';
  }
  return text;
}

void show_progress(std::string_view text) {
  if (is_terminal(STDERR_FILENO)) std::ignore = write_all(STDERR_FILENO, fmt::format("\r\x1b[K{}", text));
}

}  // namespace ibx::app
