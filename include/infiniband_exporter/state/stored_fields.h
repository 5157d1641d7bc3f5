#pragma once

#include "infiniband_exporter/formats/encoding.h"
#include "infiniband_exporter/state/memory.h"

// What is stored of each record, and under which key.
namespace ibx {

inline auto fields(BitCounts& counts) {
  auto& [received, corrected, effective_errors, symbol_errors, retransmitted, barely_corrected, rejected] = counts;
  return std::tie(received, corrected, effective_errors, symbol_errors, retransmitted, barely_corrected, rejected);
}

}  // namespace ibx

namespace ibx::host {

inline auto fields(Neighbor& neighbor) {
  auto& [name, port, largest_frame, pfc, local_description] = neighbor;
  return std::tie(name, port, largest_frame, pfc, local_description);
}

}  // namespace ibx::host

namespace ibx::state {

// The rules of formats/encoding.h apply. What a list leaves out holds only within one process.
inline auto fields(Trend::Step& step) {
  auto& [slot, from, to, amount] = step;
  return std::tie(slot, from, to, amount);
}

inline auto fields(Trend& trend) {
  auto& [values, present, compared, since, read_at, steps, was_restarted] = trend;
  return std::tie(values, present, compared, since, read_at, steps, was_restarted);
}

inline auto fields(NamedTrend& named) {
  auto& [names, trend] = named;
  return std::tie(names, trend);
}

inline auto fields(PortRecord& port) {
  auto& [number, saturated, trend, was_down, state, state_fits_counters, state_at, marks, downs_before_us,
         errors_before_us] = port;
  return std::tie(number, saturated, trend, was_down, downs_before_us, errors_before_us);
}

inline auto fields(DeviceRecord& record) {
  auto& [guid, ports, revision, asked_at, contact, silence, withholds_counters, failure, tick, unchanged_ports] =
      record;
  return std::tie(guid, ports);
}

inline auto fields(PhyRecord::Burst& burst) {
  auto& [from_bits, to_bits, symbol_errors, effective_errors] = burst;
  return std::tie(from_bits, to_bits, symbol_errors, effective_errors);
}

inline auto fields(PhyRecord& phy) { return std::tie(phy.number, phy.baseline, phy.rise, phy.bursts); }
inline auto fields(LightTrend& trend) {
  auto& [days, today_began, todays_sum, todays_readings, todays_peak, yesterdays_peak, db_lost_a_day, days_left,
         was_cleaned] = trend;
  return std::tie(days, today_began, todays_sum, todays_readings, todays_peak, yesterdays_peak, db_lost_a_day,
                  days_left, was_cleaned);
}

inline auto fields(ModuleRecord& module) {
  return std::tie(module.number, module.last_serial_number, module.type, module.vendor, module.part_number,
                  module.meters, module.light);
}

inline auto fields(PhysicalRecord& record) {
  auto& [guid, phy, modules, down_reasons, statuses, revision, firmware, serial_number] = record;
  return std::tie(guid, phy, modules, firmware, serial_number);
}

inline auto fields(LocalCableRecord& cable) {
  auto& [physical, neighbor, neighbor_known_at, neighbor_is_current, failures] = cable;
  return std::tie(physical, neighbor, neighbor_known_at);
}

inline auto fields(LocalPortRecord& port) {
  auto& [number, link, driver, ethernet, active_at, wires, role, is_needed, has_carried_rdma, best_bytes_per_second,
         best_at, best_has_expired, cables, guid, is_retired, never_came_up] = port;
  return std::tie(number, link, driver, ethernet, active_at, wires, role, is_needed, has_carried_rdma,
                  best_bytes_per_second, best_at, cables, guid, is_retired);
}

inline auto fields(AdapterHealth::Logged& logged) {
  auto& [count, sequence, time, text, time_before, is_forgotten] = logged;
  return std::tie(count, sequence, time, text, time_before, is_forgotten);
}

inline auto fields(AdapterHealth::Reporter& reporter) {
  auto& [errors, is_in_error, rose_at] = reporter;
  return std::tie(errors, is_in_error, rose_at);
}

inline auto fields(AdapterHealth& health) {
  auto& [boot_id, logged, reporters, pcie] = health;
  return std::tie(boot_id, logged, reporters, pcie);
}

inline auto fields(AdapterRecord& adapter) {
  auto& [name, ports, seen_at, device, pci_address, node_guid, has_verbs, is_missing, health, driver] = adapter;
  return std::tie(name, ports, seen_at, pci_address, node_guid, health, driver);
}

inline auto fields(MemberPort& port) {
  auto& [place, is_ethernet, is_up, rate, gids, serial_number, part_number, vendor, type, meters, weakest_watts, errors,
         traffic] = port;
  return std::tie(place, is_ethernet, is_up, rate, gids, serial_number, part_number, vendor, type, meters);
}

struct StoredMember {
  std::string url;
  std::string name;
  std::vector<MemberPort> ports;
  std::vector<Finding> findings;
};

inline auto fields(StoredMember& member) {
  auto& [url, name, ports, findings] = member;
  return std::tie(url, name, ports, findings);
}

inline auto fields(DownCount& drop) {
  auto& [from, to, count, discounted, was_long] = drop;
  return std::tie(from, to, count, discounted, was_long);
}

inline auto fields(LinkHistory& link) {
  auto& [down_since, rate, awaits_count, unreported_downs, unreported_since, unreported_until, downs_by_hour, drops,
         peer] = link;
  return std::tie(down_since, rate, awaits_count, unreported_downs, unreported_since, unreported_until, downs_by_hour,
                  drops, peer);
}

inline auto fields(History& history) {
  auto& [links, masters, applied_forgets] = history;
  return std::tie(links, masters, applied_forgets);
}

inline constexpr std::string_view kDevicePrefix = "device/";
inline constexpr std::string_view kPhysicalPrefix = "physical/";
inline constexpr std::string_view kMemberPrefix = "member/";

// Formats 1 and 2 have the history under the second key, with its times in milliseconds.
inline constexpr const char* kHistoryKey = "link-history";
inline constexpr const char* kOldHistoryKey = "history";

}  // namespace ibx::state
