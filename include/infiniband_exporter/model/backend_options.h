#pragma once

#include <optional>
#include <string>

#include "infiniband_exporter/base/time.h"

namespace ibx {

// How the fabric is reached, and how hard it may be asked.
struct BackendOptions {
  enum class Discovery : std::uint8_t { native, libibnetdisc };

  std::string device;  // Empty, or port 0: the first usable one.
  unsigned port = 0;
  Duration discovery_timeout = 20s;
  bool discovery_may_go_on = true;  // Past that limit, for as long as it makes progress.
  Duration device_timeout = 5s;
  unsigned retries = 1;
  unsigned max_in_flight = 64;
  unsigned max_devices = 0;  // 0: the backend's default.
  std::string m_key_path{};
  std::optional<std::uint16_t> p_key{};
  std::optional<std::uint8_t> service_level{};
  std::string sysfs = "/sys";  // Tells which local ports manage NVSwitches.
  Discovery discovery = Discovery::native;
};

}  // namespace ibx
