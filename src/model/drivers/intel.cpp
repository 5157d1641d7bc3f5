#include "infiniband_exporter/model/drivers.h"

namespace ibx::host {

// irdma on ice, i40e or idpf, in drivers/infiniband/hw/irdma/ and drivers/net/ethernet/intel/ice/.
Driver drivers::intel() {
  using enum KernelEvent;
  using enum Meaning;
  // clang-format off
  return {
    .names = {"ice", "i40e", "idpf", "irdma"},
    // irdma's main.c. No line tells that the reset is over.
    .messages = {{"critical PE Error", reset}, {"HMC Error", reset}, {"PE Push Error", reset}, {"Requesting a reset", reset}},
    // devlink/health.c of later kernels, which never clears them.
    .reporters = {{"fw", Severity::warning, true}, {"port", Severity::warning, true}, {"mdd", Severity::warning, true}},
    // verbs.c
    .counters = {
      {"ip4OutOctets", bytes_sent}, {"ip6OutOctets", bytes_sent}, {"ip4InOctets", bytes_received}, {"ip6InOctets", bytes_received},
      {"ip4OutPkts", packets_sent}, {"ip6OutPkts", packets_sent}, {"ip4InPkts", packets_received}, {"ip6InPkts", packets_received},
      {"tcpRetransSegs", retransmissions}, {"RetransSegs", retransmissions},
      {"cnpIgnored", ignored_notifications}, {"cnpSent", sent_notifications}, {"cnpHandled", handled_notifications},
      {"RxECNMrkd", ecn_marks},
    },
    // ice_ethtool.c
    .statistics = {
      {"%_priority_#_xoff.nic", Statistic::pause_frames}, {"link_xoff_%.nic", Statistic::pause_frames},
      {"rx_crc_errors.nic", Statistic::crc_errors},
    },
  };
  // clang-format on
}

}  // namespace ibx::host
