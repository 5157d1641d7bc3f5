#include "infiniband_exporter/model/drivers.h"

namespace ibx::host {

// ConnectX-3 and earlier. The files are in drivers/net/ethernet/mellanox/mlx4/.
Driver drivers::mlx4() {
  using enum KernelEvent;
  using enum Meaning;
  // clang-format off
  return {
    .names = {"mlx4_core"},
    .messages = {
      // catas.c
      {"Internal error detected", fatal},
      {"Internal error mark was detected", fatal},
      {"device is going to be reset", fatal},
      {"mlx4_restart_one was ended, ret=0", recovered},
      {"mlx4_restart_one was ended, ret=", fatal},
      // main.c prints the link's bandwidth whenever it has set a physical function up.
      {"Gb/s available PCIe bandwidth", loaded},
    },
    // drivers/infiniband/hw/mlx4/main.c. Its traffic is in counters/.
    .counters = {
      {"rq_num_oos", sequence_errors}, {"sq_num_oos", sequence_errors}, {"rq_num_dup", retransmissions},
      {"sq_num_to", timeouts}, {"sq_num_tree", abandoned},
    },
    // en_ethtool.c
    .statistics = {
      {"%_pause_prio_#", Statistic::pause_frames}, {"%_pause_duration_prio_#", Statistic::pause_microseconds},
      {"%_pause", Statistic::pause_frames}, {"%_pause_duration", Statistic::pause_microseconds},
      {"%_prio_#_bytes", Statistic::bytes}, {"%_prio_#_packets", Statistic::packets},
      {"rx_crc_errors", Statistic::crc_errors},
    },
  };
  // clang-format on
}

}  // namespace ibx::host
