#pragma once

#include <string>

#include "infiniband_exporter/answers/json.h"
#include "infiniband_exporter/app/config.h"

namespace ibx::app {

// Of /api/v1/exporter: the host, the version, and the settings that the page explains. It has no secret.
struct AboutAnswer {
  static AboutAnswer of(const Config& config);

  std::string host{};
  std::string version{};
  std::map<std::string, std::string> flags{};
  std::vector<std::string> reads{};
  std::vector<std::string> overrides{};  // The flags that replace a check's usual limit.
  std::string state_directory{};
  IBX_JSON(host, version, flags, reads, overrides, state_directory)
};

// It differs for each run, and so lets a head know itself among its members, and Prometheus match the two.
const std::string& process_id();

}  // namespace ibx::app
