#include "infiniband_exporter/model/drivers.h"

namespace ibx::host {

// AMD's Pensando, in drivers/net/ethernet/pensando/ionic/.
Driver drivers::ionic() {
  using enum KernelEvent;
  using enum Meaning;
  // clang-format off
  return {
    .names = {"ionic"},
    // ionic_dev.c and ionic_lif.c. An update of the firmware logs the same lines.
    .messages = {
      {"FW heartbeat stalled", fatal},
      {"FW heartbeat restored", recovered},
      {"FW Down: Stopping LIFs", fatal},
      {"FW Up: LIFs restart failed", fatal},
      {"FW Up: LIFs restarted", recovered},
      {"Tx Timeout triggered", transmit_timeout},
    },
    // The firmware names these, so no source has them. They are as AMD's tools and public scripts show them.
    .counters = {
      {"tx_rdma_ucast_bytes", bytes_sent}, {"rx_rdma_ucast_bytes", bytes_received},
      {"tx_rdma_ucast_pkts", packets_sent}, {"rx_rdma_ucast_pkts", packets_received},
      {"req_rx_pkt_seq_err", sequence_errors}, {"req_rx_impl_nak_seq_err", sequence_errors}, {"resp_rx_outouf_seq", sequence_errors},
      {"tx_rdma_retx_pkts", retransmissions}, {"resp_rx_dup_request", retransmissions},
      {"tx_rdma_ack_timeout", timeouts}, {"req_tx_retry_excd_err", abandoned},
      {"tx_rdma_cnp_pkts", sent_notifications}, {"rx_rdma_cnp_pkts", handled_notifications}, {"rx_rdma_ecn_pkts", ecn_marks},
    },
    // ionic_stats.c. That "1us_count" is microseconds of pause is unconfirmed.
    .statistics = {
      {"%_pripause_#_1us_count", Statistic::pause_microseconds}, {"%_pause_1us_count", Statistic::pause_microseconds},
      {"frames_%_pause", Statistic::pause_frames}, {"frames_rx_bad_fcs", Statistic::crc_errors},
    },
    .counts_global_pause_if_off = true,
    .fills_interface_crc_errors = false,
  };
  // clang-format on
}

}  // namespace ibx::host
