#include "infiniband_exporter/model/drivers.h"

namespace ibx::host {

// AWS's Elastic Fabric Adapter, in drivers/infiniband/hw/efa/. Its port is Active whatever happens. After a command has
// timed out, the driver refuses all others until it is loaded anew.
Driver drivers::efa() {
  using enum KernelEvent;
  using enum Meaning;
  // clang-format off
  return {
    .names = {"efa"},
    .messages = {
      // efa_com.c
      {"didn't send any completion for admin cmd", fatal},
      {"didn't receive any MSI-X interrupt", fatal},
      {"Wait for completion (polling) timeout", fatal},
      {"Admin queue is closed", fatal},
      // efa_main.c
      {"IB device registered", loaded},
    },
    // efa_verbs.c. The last four are in AWS's own driver from 2.17.
    .counters = {
      {"tx_bytes", bytes_sent}, {"rx_bytes", bytes_received}, {"tx_pkts", packets_sent}, {"rx_pkts", packets_received},
      {"rx_drops", drops}, {"rdma_read_wr_err", drops}, {"rdma_write_wr_err", drops},
      {"retrans_pkts", retransmissions}, {"retrans_timeout_events", timeouts}, {"unresponsive_remote_events", abandoned},
      {"impaired_remote_conn_events", drops},
    },
    .fatal_counter = "no_completion_cmds",
    .rdma_only_models = "0x1d0f:0xefa",
  };
  // clang-format on
}

}  // namespace ibx::host
