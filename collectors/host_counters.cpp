#include "infiniband_exporter/collectors/host_counters.h"

#include <cctype>
#include <set>
#include <span>

#include "infiniband_exporter/model/host_counters.h"

namespace ibx::collectors {
namespace {

struct Row {
  std::string_view file;
  std::string_view name;
  std::string_view help;
  std::uint32_t scale = 1;  // Data counters count four-byte words.
};

// clang-format off
constexpr auto kSysfsCounters = std::to_array<Row>({
  {"port_rcv_data", "port_data_received_bytes", "Bytes received", 4},
  {"port_xmit_data", "port_data_transmitted_bytes", "Bytes sent", 4},
  {"port_rcv_packets", "port_packets_received", "Packets received"},
  {"port_xmit_packets", "port_packets_transmitted", "Packets sent"},
  {"port_rcv_discards", "port_discards_received", "Packets received and dropped"},
  {"port_xmit_discards", "port_discards_transmitted", "Packets dropped because the port was down or congested"},
  {"port_rcv_errors", "port_errors_received", "Damaged packets received"},
  {"unicast_rcv_packets", "unicast_packets_received", "Unicast packets received"},
  {"unicast_xmit_packets", "unicast_packets_transmitted", "Unicast packets sent"},
  {"multicast_rcv_packets", "multicast_packets_received", "Multicast packets received"},
  {"multicast_xmit_packets", "multicast_packets_transmitted", "Multicast packets sent"},
  {"port_rcv_constraint_errors", "port_constraint_errors_received", "Packets received and dropped by a partition or filter"},
  {"port_xmit_constraint_errors", "port_constraint_errors_transmitted", "Packets not sent because of a partition or filter"},
  {"port_xmit_wait", "port_transmit_wait", "Ticks in which the port had data to send and could not"},
  {"port_rcv_remote_physical_errors", "port_receive_remote_physical_errors", "Packets that an earlier hop marked as bad"},
  {"port_rcv_switch_relay_errors", "port_receive_switch_relay_errors", "Packets that could not be forwarded"},
  {"symbol_error", "symbol_error", "Bit errors on the link's lanes"},
  {"link_downed", "link_downed", "Times the link went down"},
  {"link_error_recovery", "link_error_recovery", "Times the link retrained without going down"},
  {"local_link_integrity_errors", "local_link_integrity_errors", "Times physical errors passed the port's threshold"},
  {"excessive_buffer_overrun_errors", "excessive_buffer_overrun_errors", "Times buffer overruns passed the port's threshold"},
  {"VL15_dropped", "vl15_dropped", "Subnet management packets dropped for lack of buffers"},
});

constexpr auto kLegacyCounters = std::to_array<Row>({
  {"port_rcv_data_64", "legacy_data_received_bytes", "Bytes received", 4},
  {"port_xmit_data_64", "legacy_data_transmitted_bytes", "Bytes sent", 4},
  {"port_rcv_packets_64", "legacy_packets_received", "Packets received"},
  {"port_xmit_packets_64", "legacy_packets_transmitted", "Packets sent"},
  {"port_unicast_rcv_packets", "legacy_unicast_packets_received", "Unicast packets received"},
  {"port_unicast_xmit_packets", "legacy_unicast_packets_transmitted", "Unicast packets sent"},
  {"port_multicast_rcv_packets", "legacy_multicast_packets_received", "Multicast packets received"},
  {"port_multicast_xmit_packets", "legacy_multicast_packets_transmitted", "Multicast packets sent"},
});

constexpr auto kHwCounters = std::to_array<Row>({
  {"duplicate_request", "duplicate_requests_packets", "Requests received that had been carried out already"},
  {"out_of_buffer", "out_of_buffer_drops", "Packets dropped because no receive was posted"},
  {"out_of_sequence", "out_of_sequence_packets_received", "Packets received out of order"},
  {"packet_seq_err", "packet_sequence_errors", "NAKs received for a gap in the sequence"},
  {"implied_nak_seq_err", "implied_nak_seq_errors", "Responses that skipped an earlier read or atomic"},
  {"local_ack_timeout_err", "local_ack_timeout_errors", "Times the wait for an ACK ran out"},
  {"rnr_nak_retry_err", "rnr_nak_retry_packets_received", "Receiver-not-ready NAKs received"},
  {"np_cnp_sent", "np_cnp_packets_sent", "Congestion notifications sent"},
  {"np_ecn_marked_roce_packets", "np_ecn_marked_roce_packets_received", "RoCE packets received with an ECN mark"},
  {"rp_cnp_handled", "rp_cnp_packets_handled", "Congestion notifications that slowed a sender"},
  {"rp_cnp_ignored", "rp_cnp_ignored_packets_received", "Congestion notifications ignored"},
  {"req_cqe_error", "req_cqes_errors", "Requester completions with an error"},
  {"resp_cqe_error", "resp_cqes_errors", "Responder completions with an error"},
  {"req_cqe_flush_error", "req_cqes_flush_errors", "Requester completions that were flushed"},
  {"resp_cqe_flush_error", "resp_cqes_flush_errors", "Responder completions that were flushed"},
  {"req_remote_access_errors", "req_remote_access_errors", "Remote access errors seen as requester"},
  {"resp_remote_access_errors", "resp_remote_access_errors", "Remote access errors seen as responder"},
  {"req_remote_invalid_request", "req_remote_invalid_request_errors", "Requests that the peer called invalid"},
  {"resp_local_length_error", "resp_local_length_errors", "Messages too long for their receive buffer"},
  {"roce_adp_retrans", "roce_adp_retransmits", "Adaptive retransmissions"},
  {"roce_adp_retrans_to", "roce_adp_retransmits_timeout", "Adaptive retransmissions that timed out"},
  {"roce_slow_restart", "roce_slow_restart_used", "Times slow restart was used"},
  {"roce_slow_restart_cnps", "roce_slow_restart_cnps", "Congestion notifications that slow restart made"},
  {"roce_slow_restart_trans", "roce_slow_restart", "Changes into slow restart"},
  {"rx_atomic_requests", "rx_atomic_requests", "Atomic requests received"},
  {"rx_read_requests", "rx_read_requests", "Read requests received"},
  {"rx_write_requests", "rx_write_requests", "Write requests received"},
  {"rx_dct_connect", "rx_dct_connect_requests", "DC connection requests received"},
  {"rx_icrc_encapsulated", "rx_icrc_encapsulated_errors", "RoCE packets received with a bad ICRC"},
});

// For the drivers that have no counters/.
constexpr auto kTraffic = std::to_array<std::pair<std::string_view, host::Meaning>>({
  {"port_xmit_data", host::Meaning::bytes_sent}, {"port_rcv_data", host::Meaning::bytes_received},
  {"port_xmit_packets", host::Meaning::packets_sent}, {"port_rcv_packets", host::Meaning::packets_received},
});

// Every driver's counts of congestion have the series of mlx5's.
constexpr auto kCongestion = std::to_array<std::pair<std::string_view, host::Meaning>>({
  {"np_cnp_sent", host::Meaning::sent_notifications}, {"rp_cnp_handled", host::Meaning::handled_notifications},
  {"rp_cnp_ignored", host::Meaning::ignored_notifications}, {"np_ecn_marked_roce_packets", host::Meaning::ecn_marks},
});
// clang-format on

bool is_gauge(std::string_view file) {
  return file == "lifespan" || file == "db_fifo_register" || file.starts_with("active_") ||
         file.starts_with("watermark_");
}

// Two files can have the same name in snake case; the first keeps it.
void add_driver_counter(std::string_view file, std::uint64_t value, metrics::LabelValues labels,
                        std::set<std::string>& taken, metrics::Batch& batch) {
  const bool gauge = is_gauge(file);
  std::string name = fmt::format("infiniband_host_hw_{}{}", to_snake_case(file), gauge ? "" : "_total");
  if (!taken.insert(name).second) return;
  batch.add({std::move(name),
             gauge ? metrics::Type::gauge : metrics::Type::counter,
             {"device", "port"},
             fmt::format("The driver's hw_counters/{}.", file)},
            labels, value);
}

}  // namespace

std::string to_snake_case(std::string_view name) {
  name = name.substr(0, name.find(','));
  const auto at = [&](std::size_t index) { return index < name.size() ? static_cast<unsigned char>(name[index]) : 0; };
  std::string snake;
  for (std::size_t index = 0; index < name.size(); ++index) {
    const bool starts_word =
        std::isupper(at(index)) != 0 && (std::isupper(at(index - 1)) == 0 || std::islower(at(index + 1)) != 0);
    const bool is_separator = std::isalnum(at(index)) == 0;
    if ((starts_word || is_separator) && !snake.empty() && snake.back() != '_') snake += '_';
    if (!is_separator) snake += static_cast<char>(std::tolower(at(index)));
  }
  if (snake.ends_with('_')) snake.pop_back();
  return snake;
}

HostCounters::HostCounters(metrics::Catalogue& catalogue)
    : lifespan_(catalogue.gauge("infiniband_host_lifespan_seconds", {"device", "port"},
                                "How long the kernel caches hw_counters (hw_counters/lifespan).")) {
  const auto declare = [&](Table& table, std::string_view directory, std::span<const Row> rows) {
    for (const Row& row : rows) {
      table[row.file] = {&catalogue.counter(fmt::format("infiniband_host_{}_total", row.name), {"device", "port"},
                                            fmt::format("{} ({}/{}).", row.help, directory, row.file)),
                         row.scale};
    }
  };
  declare(counters_, "counters", kSysfsCounters);
  declare(legacy_counters_, "counters_ext", kLegacyCounters);
  declare(hw_counters_, "hw_counters", kHwCounters);
  catalogue.counter("infiniband_host_hw_NAME_total", {"device", "port"},
                    "Any other file in hw_counters, in snake case. A device's own counters have no port.");
  catalogue.gauge("infiniband_host_hw_NAME", {"device", "port"},
                  "The same for gauges: active_*, watermark_*, db_fifo_register and a device's lifespan (ms).");
}

void HostCounters::add_port(const host::Port& port, metrics::LabelValues labels, metrics::Batch& batch) const {
  const auto add_known = [&](const Table& table, std::string_view file, std::uint64_t value) {
    const auto known = table.find(file);
    if (known != table.end()) batch.add(*known->second.family, labels, {value, known->second.scale});
    return known != table.end();
  };
  for (const auto& [file, value] : port.counters) add_known(counters_, file, value);
  if (port.counters.empty()) {
    for (const auto& [file, meaning] : kTraffic) {
      if (const auto total = host::total_of(port, meaning)) batch.add(*counters_.at(file).family, labels, *total);
    }
    for (const auto& [file, meaning] : kCongestion) {
      const auto total = port.hw_counters.contains(file) ? std::nullopt : host::total_of(port, meaning);
      if (total) add_known(hw_counters_, file, *total);
    }
  }
  for (const auto& [file, value] : port.legacy_counters) add_known(legacy_counters_, file, value);
  std::set<std::string> taken;
  for (const auto& [file, value] : port.hw_counters) {
    if (file == "lifespan") {
      batch.add(lifespan_, labels, static_cast<double>(value) / 1000);
    } else if (!add_known(hw_counters_, file, value)) {
      add_driver_counter(file, value, labels, taken, batch);
    }
  }
}

void HostCounters::add_device(const host::Device& device, metrics::Batch& batch) {
  const std::array<std::string_view, 1> labels{device.name};
  std::set<std::string> taken;
  for (const auto& [file, value] : device.hw_counters) add_driver_counter(file, value, labels, taken, batch);
}

}  // namespace ibx::collectors
