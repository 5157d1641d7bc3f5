#pragma once

#include <span>

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/commands/flags.h"

// The parts of parse_command_line().
namespace ibx::app {

inline constexpr Audience kDaemon = 1U << 0U;
inline constexpr Audience kCheck = 1U << 1U;
inline constexpr Audience kEvents = 1U << 2U;
inline constexpr Audience kReport = 1U << 3U;
inline constexpr Audience kCables = 1U << 4U;
inline constexpr Audience kPath = 1U << 5U;  // And routes.
inline constexpr Audience kProbe = 1U << 6U;
inline constexpr Audience kReaders = kDaemon | kCheck | kReport | kCables | kPath;  // They send MADs.
inline constexpr Audience kAskers = kCheck | kEvents | kReport | kCables | kPath | kProbe;

struct CommandSpec {
  std::string_view name;
  Mode mode;
  Audience audience;
  std::string_view operands;  // Such as "FROM TO". Each becomes the parameter of that name, in lower case.
  std::string_view formats;   // That --format takes.
  std::string_view summary;
  std::string_view examples;
};

std::span<const CommandSpec> all_commands();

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
  BackendChoice backend = BackendChoice::automatic;
  bool sudo = false;
  std::optional<std::string> ibnetdiscover;
  std::optional<std::string> perfquery;
};

void add_flags(Flags& flags, Config& config, Given& given);

}  // namespace ibx::app
