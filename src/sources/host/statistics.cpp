#include "infiniband_exporter/model/drivers.h"
#include "infiniband_exporter/sources/host/kernel.h"

namespace ibx::host {
namespace {

using KeysByName = std::map<std::string, StatisticKey>;

void expand(std::string name, StatisticKey key, KeysByName& keys) {
  if (const auto at = name.find('%'); at != std::string::npos) {
    for (const std::string_view direction : {"rx", "tx"}) {
      expand(std::string(name).replace(at, 1, direction), {key.statistic, direction, key.priority}, keys);
    }
  } else if (const auto digit = name.find('#'); digit != std::string::npos) {
    for (unsigned priority = 0; priority < kPriorities; ++priority) {
      name[digit] = static_cast<char>('0' + priority);
      keys.emplace(name, StatisticKey{key.statistic, key.direction, priority});
    }
  } else {
    keys.emplace(std::move(name), key);
  }
}

}  // namespace

Statistics normalise_statistics(const Counters& ethtool) {
  // Never destroyed: a read that hung may come back while the process exits.
  static const KeysByName& keys = *[] {
    auto* all = new KeysByName;
    for (const Driver& driver : all_drivers()) {
      for (const auto& [pattern, statistic] : driver.statistics) expand(std::string(pattern), {statistic}, *all);
    }
    return all;
  }();
  Statistics statistics;
  for (const auto& [name, key] : keys) {
    if (const auto found = ethtool.find(name); found != ethtool.end()) statistics.emplace(key, found->second);
  }
  return statistics;
}

}  // namespace ibx::host
