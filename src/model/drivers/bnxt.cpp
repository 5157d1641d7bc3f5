#include "infiniband_exporter/model/drivers.h"

namespace ibx::host {

// Broadcom's bnxt_en and bnxt_re, in drivers/net/ethernet/broadcom/bnxt/ and drivers/infiniband/hw/bnxt_re/.
Driver drivers::bnxt() {
  using enum KernelEvent;
  using enum Meaning;
  // clang-format off
  return {
    .names = {"bnxt_en", "bnxt_re"},
    .messages = {
      // bnxt.c
      {"Firmware reset aborted", fatal},
      {"Detected firmware fatal condition", reset},
      {"TX timeout detected", transmit_timeout},
      {" found at mem ", loaded},
      // qplib_rcfw.c and main.c. After a reset of the firmware, bnxt_re registers its device anew.
      {"FW STALL Detected", fatal},
      {"Device registered with IB successfully", loaded},
    },
    // bnxt_devlink.c
    .reporters = {{"fw", Severity::critical}},
    // hw_counters.c
    .counters = {
      {"tx_roce_only_bytes", bytes_sent, true}, {"rx_roce_only_bytes", bytes_received, true},
      {"tx_roce_only_pkts", packets_sent, true}, {"rx_roce_only_pkts", packets_received, true},
      {"tx_bytes", bytes_sent}, {"rx_bytes", bytes_received}, {"tx_pkts", packets_sent}, {"rx_pkts", packets_received},
      {"seq_err_naks_rcvd", sequence_errors}, {"oos_drop_count", sequence_errors}, {"dup_req", retransmissions},
      {"to_retransmits", timeouts}, {"max_retry_exceeded", abandoned},
      {"tx_cnp_pkts", sent_notifications}, {"rx_cnp_pkts", handled_notifications}, {"rx_ecn_marked_pkts", ecn_marks},
    },
    // bnxt_ethtool.c
    .statistics = {
      {"%_pfc_ena_frames_pri#", Statistic::pause_frames}, {"pfc_pri#_%_duration_us", Statistic::pause_microseconds},
      {"%_pause_frames", Statistic::pause_frames},
      {"%_bytes_pri#", Statistic::bytes}, {"%_packets_pri#", Statistic::packets},
      {"rx_fcs_err_frames", Statistic::crc_errors}, {"rx_pcs_symbol_err", Statistic::symbol_errors},
      {"rx_corrected_bits", Statistic::fec_corrected_bits}, {"rx_fec_corrected_blocks", Statistic::fec_corrected_blocks},
      {"rx_fec_uncorrectable_blocks", Statistic::fec_uncorrectable_blocks}, {"link_down_events", Statistic::link_downs},
    },
  };
  // clang-format on
}

}  // namespace ibx::host
