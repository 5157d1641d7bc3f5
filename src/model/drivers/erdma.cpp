#include "infiniband_exporter/model/drivers.h"

namespace ibx::host {

// Alibaba's, in drivers/infiniband/hw/erdma/. It logs nothing when a command times out, and has no health reporter.
Driver drivers::erdma() {
  using enum Meaning;
  // clang-format off
  return {
    .names = {"erdma"},
    // erdma_verbs.c. It drops what exceeds the instance's limits.
    .counters = {
      {"tx_bytes_cnt", bytes_sent}, {"rx_bytes_cnt", bytes_received},
      {"tx_packets_cnt", packets_sent}, {"rx_packets_cnt", packets_received},
      {"tx_bps_limit_drop_cnt", drops}, {"tx_pps_limit_drop_cnt", drops},
      {"rx_bps_limit_drop_cnt", drops}, {"rx_pps_limit_drop_cnt", drops},
    },
  };
  // clang-format on
}

}  // namespace ibx::host
