#pragma once

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/app/queries.h"

namespace ibx::app {

// Whose --help shows a flag. The daemon and each command have some of these bits.
using Audience = unsigned;
inline constexpr Audience kDaemon = 1U << 0U;
inline constexpr Audience kReading = 1U << 1U;  // It reads the fabric or this host, and so takes the collectors' flags.
inline constexpr Audience kAsking = 1U << 2U;   // It can ask a daemon.
inline constexpr Audience kRemembering = 1U << 3U;
inline constexpr Audience kProbing = 1U << 4U;
inline constexpr Audience kReaders = kDaemon | kReading;

// A flag that only some commands take. Its value becomes a parameter, named with underscores for its dashes.
struct OwnFlag {
  std::string_view name;
  std::string_view type;  // Empty for a switch.
  std::string_view help;
  bool may_be_empty = true;  // False where an unset variable in a script would mean everything.
};

// --interval is the one own flag that is a setting, and no parameter.
inline constexpr OwnFlag kIntervalFlag{"interval", "DURATION",
                                       "Time between its two readings; 0: read once. For path, 1s"};
inline constexpr OwnFlag kMatchFlag{"match", "PLACES",
                                    "Names, patterns, hostlists, serial numbers, GUIDs or lid:N; /PORT if wanted"};
inline constexpr OwnFlag kSinceFlag{"since", "TIME",
                                    "Such as 2h or 7d (ago), 03:00 or '2026-12-24 03:00', in local time"};
inline constexpr OwnFlag kJobFlag{"job", "ID", "Only what can hurt this job of Slurm", false};

// All that is particular to a command.
struct CommandSpec {
  using Collectors = std::map<std::string, bool>;

  std::string_view name;
  std::string_view summary;
  std::string_view examples;
  Audience audience = 0;
  std::string_view
      operands{};  // Such as "FROM TO" or "[PLACES]". Each becomes the parameter of that name, in lower case.
  std::vector<OwnFlag> flags{};
  std::vector<Format> formats{};   // That --format takes, besides text.
  Duration interval{};             // Between its two readings, unless --interval is given. 0: it reads once.
  bool exits_with_status = false;  // So a failure is 3, "unknown", and not 1.
  bool takes_several_urls = false;
  bool asks_own_daemon =
      true;                  // Without --url, it asks the daemon that keeps the site's state directory, if that runs.
  bool takes_dumps = false;  // As its operands OLD and NEW, in place of a fabric.
  std::string_view common_flags{};  // Those of the daemon's flags that its --help lists, beyond the usual ones.
  // Switches on the collectors that the command is about, unless their flags were given.
  void (*prepare)(Config&, Collectors& given, bool is_native) = nullptr;
  Result<int> (*run)(const Config&) = nullptr;  // Returns the exit code.
};

// Something that can be asked, by routes and by commands. To add one, write a file in src/questions/ with its answer,
// its route and its text, and a line in list.inc there.
struct Question {
  std::vector<Query> routes{};
  std::vector<CommandSpec> commands{};
};

std::span<const Query> all_queries();
std::vector<CommandSpec> commands_of_questions();

}  // namespace ibx::app
