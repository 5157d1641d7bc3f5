#pragma once

#include <span>

#include "infiniband_exporter/analysis/checks/context.h"

namespace ibx::analysis {

// docs/findings.md explains each. They are served by name, so a name never changes.
enum class DoubtCode : std::uint8_t {
  memory_unread,
  memory_damaged,
  memory_newer,
  memory_unwritten,
  fabric_unread,
  managers_unread,
  plan_unusable,
  dump_damaged,
  dump_incomplete,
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
  zone_unknown,
  other_shard,
  path_unfinished,
  daemon_unreachable,
};
std::string_view to_string(DoubtCode code);
std::optional<DoubtCode> doubt_code_named(std::string_view name);

// Why a verdict without warnings may not mean that all is well.
struct Doubt {
  DoubtCode code = DoubtCode::nothing_checked;
  Place place{};  // Empty for the fabric or the exporter as a whole. Of several devices, the first.
  std::string message{};
};

// The doubts that are about no subject of the coverage: why the fabric cannot be read, the managers, the plan, the dump
// as a file, and what this host reports besides its adapters. Having no fabric, or no access to it, is no doubt.
std::vector<Doubt> general_doubts(const CheckContext& context);

}  // namespace ibx::analysis
