#include "infiniband_exporter/model/drivers.h"

#include <algorithm>

namespace ibx::host {

// These lists are never destroyed: a read that hung may come back while the process exits.
std::span<const Driver> all_drivers() {
  using namespace drivers;
  static const auto* const all =
      new std::vector{mlx5(), mlx4(), bnxt(), intel(), ionic(), efa(), erdma(), hfi1(), others()};
  return *all;
}

const Driver& driver_named(std::string_view name) {
  static const auto* const unknown = new Driver;
  const auto found = std::ranges::find_if(
      all_drivers(), [&](const Driver& driver) { return std::ranges::count(driver.names, name) > 0; });
  return found != all_drivers().end() ? *found : *unknown;
}

std::span<const DriverCounter> driver_counters() {
  static const auto* const all = [] {
    auto* counters = new std::vector<DriverCounter>;
    for (const Driver& driver : all_drivers()) {
      for (const DriverCounter& counter : driver.counters) {
        if (std::ranges::count(*counters, counter.name, &DriverCounter::name) == 0) counters->push_back(counter);
      }
    }
    return counters;
  }();
  return *all;
}

}  // namespace ibx::host
