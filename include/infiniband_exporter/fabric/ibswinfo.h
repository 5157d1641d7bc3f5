#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/fabric/reading.h"

namespace ibx::fabric {

// What the `ibswinfo` script says of a switch. Empty fields were not there, or did not parse.
struct SwitchHardware {
  struct PowerSupply {
    std::string status;
    std::string dc_power;
    std::string fan_status;
    std::optional<double> watts;
  };

  std::string part_number;
  std::string serial_number;
  std::string psid;
  std::string firmware;
  std::optional<Guid> guid;
  std::optional<double> uptime_seconds;
  std::optional<double> celsius;
  std::string fan_status;
  std::map<std::string, PowerSupply> power_supplies;
  std::map<std::string, double> fan_rpm;
  GroupStatus status;
  Time time{};
};

// Sets status.error if a field is damaged, or if there is none.
SwitchHardware parse_ibswinfo(std::string_view text);

struct IbswinfoOptions {
  std::string path = "ibswinfo";
  bool sudo = false;
  Duration timeout = 10s;
  unsigned max_concurrent = 1;
  Duration refresh_interval = 1min;
};

// Runs ibswinfo, which takes seconds a switch, in rounds on a thread of its own. Thread-safe.
class IbswinfoRunner {
 public:
  explicit IbswinfoRunner(IbswinfoOptions options) : options_(std::move(options)) {}
  ~IbswinfoRunner();

  // Starts a round over this process's switches, unless one is running or ended within the refresh interval.
  void refresh(const FabricReading& fabric);
  void wait();

  std::map<Guid, SwitchHardware> results() const;

 private:
  void run_round(const Topology& topology, const std::vector<DeviceIndex>& switches);

  const IbswinfoOptions options_;
  mutable std::mutex mutex_;
  std::map<Guid, SwitchHardware> results_;
  Time next_round_{};
  std::atomic<bool> stopping_ = false;
  log::Condition failing_{"ibswinfo fails", "ibswinfo works again"};
  std::thread thread_;
};

}  // namespace ibx::fabric
