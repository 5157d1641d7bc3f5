#include <algorithm>

#include "infiniband_exporter/commands/commands.h"

namespace ibx::app {

using MakeCommand = CommandSpec();
MakeCommand check_command, events_command, path_command, routes_command, probe_command, cables_command, report_command,
    metrics_command, explain_command, links_command, silence_command, forget_command;

// In the order of --help.
std::span<const CommandSpec> all_commands() {
  static const std::vector<CommandSpec> commands{
      check_command(), explain_command(), events_command(), links_command(),  silence_command(), forget_command(),
      path_command(),  routes_command(),  probe_command(),  cables_command(), report_command(),  metrics_command()};
  return commands;
}

const CommandSpec* find_command(std::string_view name) {
  const auto found = std::ranges::find(all_commands(), name, &CommandSpec::name);
  return found != all_commands().end() ? &*found : nullptr;
}

}  // namespace ibx::app
