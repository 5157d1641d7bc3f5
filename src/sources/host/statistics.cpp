#include "infiniband_exporter/sources/host/kernel.h"

namespace ibx::host {
namespace {

// In a pattern, % stands for "rx" or "tx", and # for a priority.
constexpr auto kPatterns = std::to_array<std::pair<std::string_view, Statistic>>({
    // mlx5
    {"%_prio#_pause", Statistic::pause_frames},
    {"%_prio#_pause_duration", Statistic::pause_microseconds},
    {"%_global_pause", Statistic::pause_frames},
    {"%_global_pause_duration", Statistic::pause_microseconds},
    {"%_prio#_bytes", Statistic::bytes},
    {"%_prio#_packets", Statistic::packets},
    {"rx_prio#_discards", Statistic::discards},
    {"rx_prio#_buf_discard", Statistic::buffer_discards},
    {"rx_prio#_cong_discard", Statistic::congestion_discards},
    {"rx_prio#_marked", Statistic::ecn_marks},
    {"tx_pause_storm_warning_events", Statistic::pause_storm_warnings},
    {"tx_pause_storm_error_events", Statistic::pause_storm_errors},
    {"rx_crc_errors_phy", Statistic::crc_errors},
    {"rx_pcs_symbol_err_phy", Statistic::symbol_errors},
    {"rx_corrected_bits_phy", Statistic::fec_corrected_bits},
    {"rx_discards_phy", Statistic::phy_discards},
    {"link_down_events_phy", Statistic::link_downs},
    // mlx4
    {"%_pause_prio_#", Statistic::pause_frames},
    {"%_pause_duration_prio_#", Statistic::pause_microseconds},
    {"%_pause", Statistic::pause_frames},
    {"%_pause_duration", Statistic::pause_microseconds},
    {"%_prio_#_bytes", Statistic::bytes},
    {"%_prio_#_packets", Statistic::packets},
    {"rx_crc_errors", Statistic::crc_errors},
    // bnxt
    {"%_pfc_ena_frames_pri#", Statistic::pause_frames},
    {"pfc_pri#_%_duration_us", Statistic::pause_microseconds},
    {"%_pause_frames", Statistic::pause_frames},
    {"%_bytes_pri#", Statistic::bytes},
    {"%_packets_pri#", Statistic::packets},
    {"rx_fcs_err_frames", Statistic::crc_errors},
    {"rx_pcs_symbol_err", Statistic::symbol_errors},
    {"rx_corrected_bits", Statistic::fec_corrected_bits},
    {"rx_fec_corrected_blocks", Statistic::fec_corrected_blocks},
    {"rx_fec_uncorrectable_blocks", Statistic::fec_uncorrectable_blocks},
    {"link_down_events", Statistic::link_downs},
    // ice
    {"%_priority_#_xoff.nic", Statistic::pause_frames},
    {"link_xoff_%.nic", Statistic::pause_frames},
    {"rx_crc_errors.nic", Statistic::crc_errors},
});

using KeysByName = std::map<std::string, StatisticKey>;

void expand(std::string name, StatisticKey key, KeysByName& keys) {
  if (const auto at = name.find('%'); at != std::string::npos) {
    for (const std::string_view direction : {"rx", "tx"}) {
      expand(std::string(name).replace(at, 1, direction), {key.statistic, direction, key.priority}, keys);
    }
  } else if (const auto digit = name.find('#'); digit != std::string::npos) {
    for (unsigned priority = 0; priority < kPriorities; ++priority) {
      name[digit] = static_cast<char>('0' + priority);
      keys.emplace(name, StatisticKey{key.statistic, key.direction, priority});
    }
  } else {
    keys.emplace(std::move(name), key);
  }
}

}  // namespace

Statistics normalise_statistics(const Counters& ethtool) {
  // Never destroyed: a read that hung may come back while the process exits.
  static const KeysByName& keys = *[] {
    auto* all = new KeysByName;
    for (const auto& [pattern, statistic] : kPatterns) expand(std::string(pattern), {statistic}, *all);
    return all;
  }();
  Statistics statistics;
  for (const auto& [name, key] : keys) {
    if (const auto found = ethtool.find(name); found != ethtool.end()) statistics.emplace(key, found->second);
  }
  return statistics;
}

}  // namespace ibx::host
