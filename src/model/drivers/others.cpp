#include "infiniband_exporter/model/drivers.h"

namespace ibx::host {

// Drivers of which only the counters are known. mana's are from a later kernel.
Driver drivers::others() {
  using enum Meaning;
  // clang-format off
  return {
    .counters = {
      // cxgb4, for the whole adapter.
      {"ip4RetransSegs", retransmissions}, {"ip6RetransSegs", retransmissions},
      // hns
      {"tx_pkt", packets_sent}, {"rx_pkt", packets_received},
      // mana
      {"tx_bytes", bytes_sent}, {"rx_bytes", bytes_received}, {"tx_packets", packets_sent}, {"rx_packets", packets_received},
      {"requester_oos_nak", sequence_errors}, {"responder_oos", sequence_errors}, {"requester_implicit_nak", sequence_errors},
      {"responder_dup_request", retransmissions}, {"requester_timeout", timeouts}, {"requester_retries_exceeded", abandoned},
      // rxe
      {"sent_pkts", packets_sent}, {"rcvd_pkts", packets_received},
      {"rcvd_seq_err", sequence_errors}, {"out_of_seq_request", sequence_errors}, {"duplicate_request", retransmissions},
      {"completer_retry_err", timeouts}, {"retry_exceeded_err", abandoned}, {"link_downed", link_downs},
    },
  };
  // clang-format on
}

}  // namespace ibx::host
