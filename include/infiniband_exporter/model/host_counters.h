#pragma once

#include "infiniband_exporter/model/drivers.h"
#include "infiniband_exporter/model/reading.h"

// What a local port's counters mean, whichever driver keeps them.
namespace ibx::host {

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
