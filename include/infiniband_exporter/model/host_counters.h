#pragma once

#include <span>

#include "infiniband_exporter/model/host.h"
#include "infiniband_exporter/model/reading.h"

// What a local port's counters mean, whichever driver keeps them.
namespace ibx::host {

enum class Meaning : std::uint8_t {
  bytes_sent,
  bytes_received,
  packets_sent,
  packets_received,
  requests,               // RDMA operations: a sign of use where there is no other.
  sequence_errors,        // A gap that the other end or we noticed. So the peer is alive, and the path loses packets.
  retransmissions,        // From loss, or from a peer that has died.
  timeouts,               // The same.
  abandoned,              // A connection was given up, as when its peer has died.
  ignored_notifications,  // Of congestion.
  link_downs,
};

struct DriverCounter {
  std::string_view name;  // In hw_counters/.
  Meaning meaning;
  bool is_preferred = false;  // Where the driver has it, the others of its meaning count more than RDMA.
};

std::span<const DriverCounter> driver_counters();

// Whether a check follows this file of hw_counters/, or this ethtool statistic.
bool is_judged(const DriverCounter& counter);
bool is_judged(Statistic statistic);

// The sum of the port's hw_counters/ with this meaning. None if it has none.
std::optional<std::uint64_t> total_of(const Port& port, Meaning meaning);

// Whether the port has carried RDMA since its counters began, beyond a stray packet. None if no counter tells.
std::optional<bool> has_carried_rdma(const Port& port);

// The port's own counters, and those of an Ethernet interface under it, as the fabric's.
PortReading link_counters_of(const Port& port);
PortReading link_counters_of(const Port& port, const Wire& wire);

}  // namespace ibx::host
