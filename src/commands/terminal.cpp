#include "infiniband_exporter/commands/terminal.h"

#include <cstdlib>

#include "infiniband_exporter/base/file.h"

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

void show_progress(std::string_view text) {
  if (is_terminal(STDERR_FILENO)) std::ignore = write_all(STDERR_FILENO, fmt::format("\r\x1b[K{}", text));
}

}  // namespace ibx::app
