#pragma once

#include "infiniband_exporter/diagnosis/finding.h"
#include "infiniband_exporter/diagnosis/history.h"

namespace ibx::diagnosis {

// docs/findings.md gives the reason for each default. Counts are per window.
struct Options {
  Duration window = 5min;
  std::uint64_t link_downs = 3;
  std::uint64_t link_errors = 10;
  std::uint64_t discards = 10;
  std::uint64_t wait_ticks_per_second = 10'000'000;
  std::uint64_t retransmissions = 10;
  unsigned paused_percent = 10;
  std::set<Check> ignored{};
};

// Any pointer may be null.
struct Evidence {
  const fabric::FabricReading* fabric = nullptr;
  const host::HostReading* host = nullptr;
  const fabric::Topology* expected = nullptr;
  const History* history = nullptr;  // Null in a process that reads only once.
};

// A pure function: it reads no clock and asks nobody.
Report diagnose(const Evidence& evidence, const Options& options);

}  // namespace ibx::diagnosis
