#include "infiniband_exporter/model/host_counters.h"

#include <algorithm>

namespace ibx::host {
namespace {

constexpr auto kLinkCounters = std::to_array<std::pair<std::string_view, CounterId>>({
    {"symbol_error", counter_id("port_symbol_error_total")},
    {"port_rcv_errors", counter_id("port_receive_errors_total")},
    {"link_error_recovery", counter_id("port_link_error_recovery_total")},
    {"local_link_integrity_errors", counter_id("port_local_link_integrity_errors_total")},
    {"link_downed", kLinkDowned},
});

}  // namespace

bool is_judged(std::string_view driver_counter) {
  return driver_counter == kIgnoredNotifications || std::ranges::count(kLossCounters, driver_counter) > 0;
}

bool is_judged(Statistic statistic) {
  return statistic == Statistic::pause_microseconds || statistic == Statistic::pause_storm_errors;
}

PortReading link_counters_of(const Port& port) {
  PortReading reading;
  if (port.link_layer == "Ethernet") return reading;
  for (const auto& [file, id] : kLinkCounters) {
    if (const auto found = port.counters.find(file); found != port.counters.end()) {
      reading.set(id, found->second, is_saturated(id, found->second));
    }
  }
  return reading;
}

}  // namespace ibx::host
