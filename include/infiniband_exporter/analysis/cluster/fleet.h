#pragma once

#include "infiniband_exporter/answers/verdict.h"
#include "infiniband_exporter/base/result.h"

namespace ibx::analysis {

struct FleetReply {
  std::string url;
  std::string typed_name;  // The host in its URL, with its port.
  Result<answers::Report> report;
};

// For `check` with several daemons: one round of a head that has them as its members, and reads nothing itself.
answers::Fleet judge_fleet(std::vector<FleetReply> replies, WallTime now);

}  // namespace ibx::analysis
