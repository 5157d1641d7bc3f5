#include "infiniband_exporter/model/host_counters.h"

#include <algorithm>

namespace ibx::host {
namespace {

using enum Meaning;

// From each driver's source in Linux 6.12, and mana's in a later kernel. ionic takes its names from the firmware; they
// are those of AMD's tools. hfi1 and qib have counters/, and the remaining drivers have nothing but what is here.
// clang-format off
constexpr auto kDriverCounters = std::to_array<DriverCounter>({
  // mlx5. Its traffic is in counters/.
  {"rx_write_requests", requests}, {"rx_read_requests", requests},
  {"packet_seq_err", sequence_errors}, {"out_of_sequence", sequence_errors}, {"implied_nak_seq_err", sequence_errors},
  {"duplicate_request", retransmissions}, {"roce_adp_retrans", retransmissions}, {"local_ack_timeout_err", timeouts},
  {"req_transport_retries_exceeded", abandoned}, {"req_cqe_error", abandoned}, {"rp_cnp_ignored", ignored_notifications},
  // mlx4. The same.
  {"rq_num_oos", sequence_errors}, {"sq_num_oos", sequence_errors}, {"rq_num_dup", retransmissions},
  {"sq_num_to", timeouts}, {"sq_num_tree", abandoned},
  // bnxt_re and efa; mana has the bytes too.
  {"tx_bytes", bytes_sent}, {"rx_bytes", bytes_received}, {"tx_pkts", packets_sent}, {"rx_pkts", packets_received},
  // efa, in newer drivers.
  {"retrans_pkts", retransmissions}, {"retrans_timeout_events", timeouts}, {"unresponsive_remote_events", abandoned},
  // bnxt_re
  {"tx_roce_only_bytes", bytes_sent, true}, {"rx_roce_only_bytes", bytes_received, true},
  {"tx_roce_only_pkts", packets_sent, true}, {"rx_roce_only_pkts", packets_received, true},
  {"seq_err_naks_rcvd", sequence_errors}, {"oos_drop_count", sequence_errors}, {"dup_req", retransmissions},
  {"to_retransmits", timeouts}, {"max_retry_exceeded", abandoned},
  // cxgb4, for the whole adapter.
  {"ip4RetransSegs", retransmissions}, {"ip6RetransSegs", retransmissions},
  // erdma
  {"tx_bytes_cnt", bytes_sent}, {"rx_bytes_cnt", bytes_received},
  {"tx_packets_cnt", packets_sent}, {"rx_packets_cnt", packets_received},
  // hns
  {"tx_pkt", packets_sent}, {"rx_pkt", packets_received},
  // ionic
  {"tx_rdma_ucast_bytes", bytes_sent}, {"rx_rdma_ucast_bytes", bytes_received},
  {"tx_rdma_ucast_pkts", packets_sent}, {"rx_rdma_ucast_pkts", packets_received},
  {"req_rx_pkt_seq_err", sequence_errors}, {"req_rx_impl_nak_seq_err", sequence_errors}, {"resp_rx_outouf_seq", sequence_errors},
  {"tx_rdma_retx_pkts", retransmissions}, {"resp_rx_dup_request", retransmissions},
  {"tx_rdma_ack_timeout", timeouts}, {"req_tx_retry_excd_err", abandoned},
  // irdma
  {"ip4OutOctets", bytes_sent}, {"ip6OutOctets", bytes_sent}, {"ip4InOctets", bytes_received}, {"ip6InOctets", bytes_received},
  {"ip4OutPkts", packets_sent}, {"ip6OutPkts", packets_sent}, {"ip4InPkts", packets_received}, {"ip6InPkts", packets_received},
  {"tcpRetransSegs", retransmissions}, {"RetransSegs", retransmissions}, {"cnpIgnored", ignored_notifications},
  // mana
  {"tx_packets", packets_sent}, {"rx_packets", packets_received},
  {"requester_oos_nak", sequence_errors}, {"responder_oos", sequence_errors}, {"requester_implicit_nak", sequence_errors},
  {"responder_dup_request", retransmissions}, {"requester_timeout", timeouts}, {"requester_retries_exceeded", abandoned},
  // rxe, which has duplicate_request too.
  {"sent_pkts", packets_sent}, {"rcvd_pkts", packets_received},
  {"rcvd_seq_err", sequence_errors}, {"out_of_seq_request", sequence_errors},
  {"completer_retry_err", timeouts}, {"retry_exceeded_err", abandoned}, {"link_downed", link_downs},
});

constexpr CounterId kSymbolErrors = counter_id("port_symbol_error_total");
constexpr CounterId kReceiveErrors = counter_id("port_receive_errors_total");

constexpr auto kLinkCounters = std::to_array<std::pair<std::string_view, CounterId>>({
  {"port_xmit_data", kTransmitData},
  {"port_rcv_data", kReceiveData},
  {"port_xmit_packets", counter_id("port_transmit_packets_total")},
  {"port_rcv_packets", counter_id("port_receive_packets_total")},
  {"symbol_error", kSymbolErrors},
  {"link_error_recovery", counter_id("port_link_error_recovery_total")},
  {"link_downed", kLinkDowned},
  {"port_rcv_errors", kReceiveErrors},
  {"port_rcv_remote_physical_errors", counter_id("port_receive_remote_physical_errors_total")},
  {"port_rcv_switch_relay_errors", counter_id("port_receive_switch_relay_errors_total")},
  {"port_xmit_discards", kTransmitDiscards},
  {"port_xmit_constraint_errors", counter_id("port_transmit_constraint_errors_total")},
  {"port_rcv_constraint_errors", counter_id("port_receive_constraint_errors_total")},
  {"local_link_integrity_errors", counter_id("port_local_link_integrity_errors_total")},
  {"excessive_buffer_overrun_errors", counter_id("port_excessive_buffer_overrun_errors_total")},
  {"VL15_dropped", counter_id("port_vl15_dropped_total")},
  {"port_xmit_wait", kTransmitWait},
});
// clang-format on

constexpr std::uint64_t kStrayBytes = 1 << 20;
constexpr std::uint64_t kStrayPackets = 1000;

std::optional<std::uint64_t> find_counter(const Counters& counters, std::string_view name) {
  const auto found = counters.find(name);
  return found != counters.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<std::uint64_t> find_statistic(const Port& port, const Wire& wire, Statistic statistic) {
  for (const RoceLink& link : port.roce ? std::span(port.roce->links) : std::span<const RoceLink>()) {
    const auto found = link.statistics.find({statistic});
    if (link.netdev == wire.netdev && found != link.statistics.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace

std::span<const DriverCounter> driver_counters() { return kDriverCounters; }

bool is_judged(const DriverCounter& counter) {
  return counter.meaning >= sequence_errors && counter.meaning <= ignored_notifications;
}

bool is_judged(Statistic statistic) {
  return statistic == Statistic::pause_microseconds || statistic == Statistic::pause_storm_errors;
}

std::optional<std::uint64_t> total_of(const Port& port, Meaning meaning) {
  std::optional<std::uint64_t> sum;
  for (const DriverCounter& counter : kDriverCounters) {
    const auto value = counter.meaning == meaning ? find_counter(port.hw_counters, counter.name) : std::nullopt;
    if (value && counter.is_preferred) return value;
    if (value) sum = sum.value_or(0) + *value;
  }
  return sum;
}

std::optional<bool> has_carried_rdma(const Port& port) {
  std::optional<bool> carried;
  const auto weigh = [&](std::optional<std::uint64_t> count, std::uint64_t stray) {
    if (count) carried = carried == true || *count > stray;
  };
  for (const std::string_view file : {"port_xmit_data", "port_rcv_data"})
    weigh(find_counter(port.counters, file), kStrayBytes / kCounters[kTransmitData].scale);
  for (const Meaning meaning : {bytes_sent, bytes_received}) weigh(total_of(port, meaning), kStrayBytes);
  for (const Meaning meaning : {packets_sent, packets_received, requests})
    weigh(total_of(port, meaning), kStrayPackets);
  return carried;
}

PortReading link_counters_of(const Port& port) {
  PortReading reading;
  if (const auto bytes = total_of(port, bytes_sent))
    reading.set(kTransmitData, *bytes / kCounters[kTransmitData].scale, false);
  if (const auto downs = total_of(port, link_downs)) reading.set(kLinkDowned, *downs, false);
  for (const auto& [file, id] : kLinkCounters) {
    if (const auto value = find_counter(port.counters, file)) reading.set(id, *value, is_saturated(id, *value));
  }
  return reading;
}

PortReading link_counters_of(const Port& port, const Wire& wire) {
  PortReading reading;
  const auto set = [&](CounterId id, Statistic statistic, std::optional<std::uint64_t> of_the_kernel = {}) {
    if (const auto value = of_the_kernel ? of_the_kernel : find_statistic(port, wire, statistic))
      reading.set(id, *value, false);
  };
  set(kLinkDowned, Statistic::link_downs, wire.carrier_losses);
  set(kReceiveErrors, Statistic::crc_errors, wire.crc_errors);
  set(kSymbolErrors, Statistic::symbol_errors);
  set(counter_id("port_fec_uncorrectable_blocks_total"), Statistic::fec_uncorrectable_blocks);
  set(kTransmitDiscards, Statistic::phy_discards);
  return reading;
}

}  // namespace ibx::host
