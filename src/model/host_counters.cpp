#include "infiniband_exporter/model/host_counters.h"

#include <algorithm>

namespace ibx::host {
namespace {

using enum Meaning;

constexpr CounterId kSymbolErrors = counter_id("port_symbol_error_total");
constexpr CounterId kReceiveErrors = counter_id("port_receive_errors_total");

// clang-format off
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

bool is_judged(const DriverCounter& counter) {
  return counter.meaning >= sequence_errors && counter.meaning <= ignored_notifications;
}

bool is_judged(Statistic statistic) {
  return statistic == Statistic::pause_microseconds || statistic == Statistic::pause_storm_errors;
}

std::optional<std::uint64_t> total_of(const Port& port, Meaning meaning) {
  std::optional<std::uint64_t> sum;
  for (const DriverCounter& counter : driver_counters()) {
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
  if (const auto bytes = total_of(port, bytes_received))
    reading.set(kReceiveData, *bytes / kCounters[kReceiveData].scale, false);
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
