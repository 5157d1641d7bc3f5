#include <algorithm>

#include "infiniband_exporter/commands/commands.h"

namespace ibx::app {

CommandSpec report_command();
CommandSpec metrics_command();

std::span<const CommandSpec> all_commands() {
  static const std::vector<CommandSpec> commands = [] {
    std::vector<CommandSpec> all = commands_of_questions();
    all.insert(all.end(), {report_command(), metrics_command()});
    return all;
  }();
  return commands;
}

const CommandSpec* find_command(std::string_view name) {
  const auto found = std::ranges::find(all_commands(), name, &CommandSpec::name);
  return found != all_commands().end() ? &*found : nullptr;
}

}  // namespace ibx::app
