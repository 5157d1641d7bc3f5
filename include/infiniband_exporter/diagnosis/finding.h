#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace ibx::diagnosis {

enum class Severity : std::uint8_t { info, warning, critical };
std::string_view to_string(Severity severity);

// In the order of kChecks.
enum class Check : std::uint8_t {
  sm_missing,
  sm_multiple_masters,
  sm_no_standby,
  duplicate_address,
  device_unresponsive,
  link_down,
  link_flapping,
  link_errors,
  link_degraded,
  link_congested,
  counter_saturated,
  link_missing,
  link_miswired,
  link_unexpected,
  port_initializing,
  port_down,
  pcie_degraded,
  bond_degraded,
  roce_pfc_off,
  roce_ecn_off,
  roce_no_v2_gid,
  roce_mtu,
  roce_retransmitting,
  roce_pause_storm,
};

struct CheckSpec {
  Check check;
  std::string_view name;
  Severity lowest;
  Severity highest;
  std::string_view advice;
};

extern const std::array<CheckSpec, 24> kChecks;
const CheckSpec& spec_of(Check check);
std::optional<Check> parse_check(std::string_view name);

// Where a finding is. Fields that do not apply are empty; names are untrusted.
struct Place {
  std::string guid{};
  std::optional<unsigned> port{};
  std::string name{};
  std::string peer{};
  std::string device{};
  std::string netdev{};

  std::string describe() const;  // "leaf0003 port 7 to node00042 mlx5_0"
  auto operator<=>(const Place&) const = default;
};

struct Finding {
  Check check;
  Severity severity;
  Place place;
  std::string evidence;

  std::string summary() const { return place.describe() + ": " + evidence; }
};

struct Report {
  std::vector<Finding> findings;  // Worst first, once finished; one for each check and place.
  std::set<Check> ran;
  std::map<Check, std::string> skipped;  // With the reason. Every check is in one of the two.

  // For a check with one severity, or its higher one.
  void add(Check check, Place place, std::string evidence);
  void add(Check check, Severity severity, Place place, std::string evidence);

  // The first reason stands. It is dropped if the check ran somewhere else.
  void skip(std::initializer_list<Check> checks, const std::string& reason);

  void finish(const std::set<Check>& ignored);
  std::size_t count(Severity severity) const;
};

}  // namespace ibx::diagnosis
