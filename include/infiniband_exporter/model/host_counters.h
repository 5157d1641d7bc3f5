#pragma once

#include <array>

#include "infiniband_exporter/model/host.h"
#include "infiniband_exporter/model/reading.h"

// What a local port's counters mean.
namespace ibx::host {

// Signs of loss on mlx5, bnxt_re and rxe.
inline constexpr auto kLossCounters = std::to_array<std::string_view>(
    {"packet_seq_err", "out_of_sequence", "local_ack_timeout_err", "implied_nak_seq_err", "roce_adp_retrans",
     "to_retransmits", "seq_err_naks_rcvd", "duplicate_request", "rcvd_seq_err", "completer_retry_err"});
inline constexpr std::string_view kIgnoredNotifications = "rp_cnp_ignored";

// Whether a check follows this file of hw_counters/, or this ethtool statistic.
bool is_judged(std::string_view driver_counter);
bool is_judged(Statistic statistic);

// The port's counters/, as the fabric's own.
PortReading link_counters_of(const Port& port);

}  // namespace ibx::host
