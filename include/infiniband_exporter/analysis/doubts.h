#pragma once

#include <span>

#include "infiniband_exporter/analysis/scene.h"

namespace ibx::analysis {

// docs/findings.md explains each. They are served by name, so a name never changes.
enum class DoubtCode : std::uint8_t {
  memory_unread,
  memory_damaged,
  memory_newer,
  fabric_unread,
  managers_unread,
  plan_unusable,
  dump_damaged,
  no_lid,
  not_read_yet,
  stale,
  unrouted,
  unanswered,
  wrong_device,
  read_failed,
  read_in_part,
  registers_unread,
  tables_unread,
  host_unread,
  no_data_port,
  jobs_unknown,
  nothing_checked,
  unknown_place,
  no_link,
  not_watched,
  other_shard,
  path_unfinished,
  daemon_unreachable,
};
std::string_view to_string(DoubtCode code);

// Why a verdict without warnings may not mean that all is well.
struct Doubt {
  DoubtCode code = DoubtCode::nothing_checked;
  Place place{};  // Empty for the fabric or the exporter as a whole. Of several devices, the first.
  std::string message{};
};

// A device of the fabric that should have been read lately, and was not.
struct UnreadDevice {
  DoubtCode code = DoubtCode::not_read_yet;
  Place place{};
  bool is_switch = false;
  std::string cause{};             // Completes "2 switches are ...".
  std::optional<Survey> survey{};  // Set if it is its registers that are unread.
  std::string failure{};           // What a failing tool said.
};

// What is lacking in a world. Having no fabric, or no access to it, is not. Nor is a device that is itself a finding
// for not answering.
struct Gaps {
  std::vector<Doubt> general{};
  std::vector<UnreadDevice> devices{};
};

Gaps find_gaps(const Scene& scene);

// One doubt for each cause.
std::vector<Doubt> doubts_about(std::span<const UnreadDevice* const> devices);

}  // namespace ibx::analysis
