#include "infiniband_exporter/model/drivers.h"

namespace ibx::host {

// ConnectX-4 and later. The files are in drivers/net/ethernet/mellanox/mlx5/core/.
Driver drivers::mlx5() {
  using enum KernelEvent;
  using enum Meaning;
  // clang-format off
  return {
    .names = {"mlx5_core"},
    .messages = {
      // health.c
      {"health recovery succeeded", recovered},
      {"Fatal error ", fatal, " detected"},  // steering/dr_rule.c has another, which is about one table.
      {"device's health compromised", fatal},
      {"PCI slot is unavailable", fatal},
      {"health recovery failed", fatal},
      {"Driver is in error state", fatal},
      {"unrecoverable hardware error", fatal},
      // fw_reset.c and main.c. A live patch resets nothing.
      {"Live patch updated firmware version", harmless},
      {"firmware version: ", loaded},
      // cmd.c. Any program can provoke a refusal.
      {"timeout. Will cause a leak of a command resource", command_timeout},
      {"Command completion arrived after timeout", late_completion},
      {") failed, status ", harmless},
      // events.c
      {"Port module event[error]", module_error},
      {"Cable plugged", module_plugged},
      {"Port module event:", harmless},
      {"High temperature on sensors", degraded},
      {"Detected insufficient power on the PCIe slot", low_power},
      {"PCIe slot power capability was not advertised", harmless},
      // en_main.c
      {"TX timeout detected", transmit_timeout},
    },
    // health.c, en/reporter_tx.c and en/reporter_rx.c
    .reporters = {{"fw", Severity::warning, true}, {"fw_fatal", Severity::critical}, {"tx"}, {"rx"}},
    // drivers/infiniband/hw/mlx5/counters.c. Its traffic is in counters/.
    .counters = {
      {"rx_write_requests", requests}, {"rx_read_requests", requests},
      {"packet_seq_err", sequence_errors}, {"out_of_sequence", sequence_errors}, {"implied_nak_seq_err", sequence_errors},
      {"duplicate_request", retransmissions}, {"roce_adp_retrans", retransmissions}, {"local_ack_timeout_err", timeouts},
      {"req_transport_retries_exceeded", abandoned}, {"req_cqe_error", abandoned},
      {"rp_cnp_ignored", ignored_notifications}, {"np_cnp_sent", sent_notifications},
      {"rp_cnp_handled", handled_notifications}, {"np_ecn_marked_roce_packets", ecn_marks},
    },
    // en_stats.c
    .statistics = {
      {"%_prio#_pause", Statistic::pause_frames}, {"%_prio#_pause_duration", Statistic::pause_microseconds},
      {"%_global_pause", Statistic::pause_frames}, {"%_global_pause_duration", Statistic::pause_microseconds},
      {"%_prio#_bytes", Statistic::bytes}, {"%_prio#_packets", Statistic::packets},
      {"rx_prio#_discards", Statistic::discards}, {"rx_prio#_buf_discard", Statistic::buffer_discards},
      {"rx_prio#_cong_discard", Statistic::congestion_discards}, {"rx_prio#_marked", Statistic::ecn_marks},
      {"tx_pause_storm_warning_events", Statistic::pause_storm_warnings},
      {"tx_pause_storm_error_events", Statistic::pause_storm_errors},
      {"rx_crc_errors_phy", Statistic::crc_errors}, {"rx_pcs_symbol_err_phy", Statistic::symbol_errors},
      {"rx_corrected_bits_phy", Statistic::fec_corrected_bits}, {"rx_discards_phy", Statistic::phy_discards},
      {"link_down_events_phy", Statistic::link_downs},
    },
  };
  // clang-format on
}

}  // namespace ibx::host
