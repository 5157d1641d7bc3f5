#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace ibx::analysis {

// docs/findings.md gives the reason for each default. Counts are per window. Where one is unset, the
// check has finer rules than one number can give.
struct Options {
  bool has_expectation() const { return expected_ports || expected_bytes_per_second; }

  std::uint64_t repeats_in_force() const { return repeats.value_or(std::max<std::uint64_t>(3, link_downs)); }

  std::uint64_t link_downs = 3;
  std::optional<std::uint64_t> repeats{};  // In the window for repeats.
  std::uint64_t link_errors = 10;
  std::optional<std::uint64_t> discards{};
  double congested_percent = 10;
  std::optional<std::uint64_t> wait_ticks_per_second{};  // It overrules the percentage.
  std::optional<double> ber{};
  std::optional<double> raw_ber{};
  std::optional<std::uint64_t> retransmissions{};
  std::optional<unsigned> paused_percent{};
  std::optional<unsigned> expected_ports{};
  std::optional<double> expected_bytes_per_second{};
  std::set<std::string, std::less<>> ignored{};
};

}  // namespace ibx::analysis
