#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace ibx::analysis {

// docs/findings.md gives the reason for each default. Counts are per window.
struct Options {
  std::uint64_t link_downs = 3;
  std::uint64_t link_errors = 10;
  std::uint64_t discards = 10;
  std::uint64_t wait_ticks_per_second = 10'000'000;
  std::uint64_t retransmissions = 10;
  unsigned paused_percent = 10;
  std::set<std::string, std::less<>> ignored{};
};

}  // namespace ibx::analysis
