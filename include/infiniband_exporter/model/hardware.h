#pragma once

#include <map>
#include <string>

#include "infiniband_exporter/model/reading.h"

namespace ibx {

// What its registers, or the `ibswinfo` script, say of a switch. Empty fields were not there, or did not parse.
struct SwitchHardware {
  struct PowerSupply {
    std::string status;
    std::string dc_power;
    std::string fan_status;
    std::optional<double> watts;
  };

  bool has_health() const { return celsius || !fan_status.empty() || !fan_rpm.empty() || !power_supplies.empty(); }

  std::string part_number;
  std::string serial_number;
  std::string psid;
  std::string firmware;
  std::optional<Guid> guid;
  std::optional<double> uptime_seconds;
  std::optional<double> celsius;
  std::optional<double> limit_celsius;
  std::string fan_status;
  bool has_slow_fan = false;
  bool supplies_are_guessed = false;  // No open source documents their register.
  std::map<std::string, PowerSupply> power_supplies;
  std::map<std::string, double> fan_rpm;
  GroupStatus status;
  Time time{};
};

}  // namespace ibx
