#pragma once

#include "infiniband_exporter/commands/commands.h"
#include "infiniband_exporter/commands/flags.h"

// The parts of parse_command_line().
namespace ibx::app {

enum class BackendChoice : std::uint8_t { automatic, native, tools };

// What was given that is not yet a setting.
struct Given {
  bool is_native() const {
    return backend == BackendChoice::native ||
           (backend == BackendChoice::automatic && !sudo && !ibnetdiscover && !perfquery);
  }

  std::map<std::string, bool> collectors;
  bool disable_defaults = false;
  bool systemd_socket = false;
  bool state_write = false;
  BackendChoice backend = BackendChoice::automatic;
  bool sudo = false;
  std::optional<std::string> ibnetdiscover;
  std::optional<std::string> perfquery;
};

void add_flags(Flags& flags, Config& config, Given& given);

bool is_flag_of_other_commands(const std::string& flag, std::string_view command);  // With its dashes.

// Call it once the mode, the collectors and the backend are settled.
void settle_interests(Config& config, const Given& given);

}  // namespace ibx::app
