#pragma once

#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/collectors/collector.h"
#include "infiniband_exporter/diagnosis/diagnose.h"
#include "infiniband_exporter/fabric/backend.h"
#include "infiniband_exporter/fabric/tools_backend.h"
#include "infiniband_exporter/fabric/topology_cache.h"
#include "infiniband_exporter/host/device_reader.h"

namespace ibx::app {

enum class Mode : std::uint8_t { daemon, runonce, check, metrics, print };
enum class CheckFormat : std::uint8_t { text, json };

struct Config {
  Mode mode = Mode::daemon;
  std::string text_to_print;  // --help or --version.

  collectors::Settings collectors;
  host::HostOptions host;
  fabric::BackendOptions backend;
  std::optional<fabric::ToolOptions> tools;  // Set for the tools backend.
  fabric::CacheOptions cache;
  fabric::Shard shard;
  std::optional<std::string> name_map_path;  // Unset: the system's, if there is one.
  std::string m_key_path;
  std::string expected_topology_path;

  diagnosis::Options findings;
  CheckFormat check_format = CheckFormat::text;
  Duration check_interval = 5s;

  std::string output_path;
  std::string lock_path = "/tmp/infiniband_exporter.lock";

  std::vector<std::string> listen_addresses;
  std::string web_config_path;
  bool exporter_metrics = true;

  log::Level log_level = log::Level::info;
  log::Format log_format = log::Format::logfmt;
  bool log_conditions = true;
  std::vector<std::string> idle_flags;  // Remarks on flags that have no effect.
};

// Checks the flags alone, and opens no file.
Result<Config> parse_command_line(const std::vector<std::string>& arguments);

}  // namespace ibx::app
