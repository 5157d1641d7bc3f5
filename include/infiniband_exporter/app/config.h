#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/analysis/checks/options.h"
#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/collectors/collector.h"
#include "infiniband_exporter/model/dump.h"
#include "infiniband_exporter/probe/prober.h"
#include "infiniband_exporter/sources/host/device_reader.h"
#include "infiniband_exporter/sources/registers/register_reader.h"
#include "infiniband_exporter/sources/slurm/squeue.h"
#include "infiniband_exporter/sources/tools/backend.h"
#include "infiniband_exporter/sources/tools/ibswinfo.h"
#include "infiniband_exporter/state/archive.h"
#include "infiniband_exporter/state/departures.h"

namespace ibx::app {

enum class Mode : std::uint8_t { daemon, runonce, command, print };
enum class Format : std::uint8_t { text, json, line, csv, hostlist, slurm, slurm_yaml, kubernetes };
inline constexpr std::array<std::string_view, 8> kFormatNames{"text",     "json",  "line",       "csv",
                                                              "hostlist", "slurm", "slurm-yaml", "kubernetes"};

using Parameters = std::map<std::string, std::string>;

// A running daemon, which a command asks in place of the fabric.
struct Remote {
  std::string url{};     // Empty: there is none.
  std::string device{};  // Which of its fabrics. Empty, or port 0: its main one.
  unsigned port = 0;
  std::string user{};
  std::string password_path{};
  std::string ca_path{};
  std::string certificate_path{};
  std::string key_path{};
  Duration timeout{};               // 0: the default, which is shorter for several daemons.
  std::string_view flag = "--url";  // For messages.
  std::size_t longest_answer = std::size_t{64} << 20U;
  std::function<void(int socket)> on_socket{};
};

struct Config {
  Mode mode = Mode::daemon;
  std::string command;
  std::vector<std::string> arguments;
  std::vector<std::string> file_arguments;  // The settings of --config.file that apply, as flags.
  std::set<std::string> impersonal_flags;   // Their values are numbers, durations or choices, and name nothing.
  std::vector<std::string> files;           // The operands of a command that takes any number of them.
  std::string text_to_print;                // --help or --version.

  collectors::Settings collectors;
  Interests interests;  // What is read. The collectors decide only what is exported.
  bool asks_for_fabric = false;
  host::HostOptions host;
  std::string dump_path;
  std::shared_ptr<const FabricDump> dump;  // Exporter::create() reads it.
  BackendOptions backend;
  std::optional<sources::ToolOptions> tools;  // Set for the tools backend.
  sources::IbswinfoOptions ibswinfo;
  sources::RegisterOptions register_sets{
      .agenda = {{5min, 15min, 5min}}};  // The intervals of those that are off are dropped.
  std::string vs_key_path;
  Duration discovery_ttl = 5min;
  state::Lifetimes lifetimes;
  Shard shard;
  std::optional<std::string> name_map_path;  // Unset: the system's, if there is one.
  std::string expected_topology_path;
  std::string silences_path;
  std::map<std::string_view, Duration> intervals;  // These two are by the names in each SourceSpec.
  std::map<std::string_view, std::string> source_flags;
  sources::SlurmOptions slurm;
  probe::Options probe;

  analysis::Options findings;
  Duration window = 5min;
  Duration repeat_window = 12h;
  Duration findings_interval = 1min;

  std::string state_directory;
  bool state_directory_is_of_file = false;  // It is the site's, and not one that was named for this run.
  std::optional<std::string> state_writer = std::string(state::kDeclaredWriter);  // See ArchiveOptions.
  Duration state_retention = 2160h;
  Duration state_timeout = 2500ms;

  Format format = Format::text;
  Remote remote;
  std::vector<std::string> urls;                       // All that were given. `remote` has the first.
  Remote cluster{.timeout = 5s, .flag = "--cluster"};  // Without a URL.
  std::vector<std::string> cluster_urls;
  Duration cluster_interval = 30s;
  Duration check_interval = 5s;
  Parameters
      parameters;  // The command's operands and its own flags, as its route takes them. A switch that is on is "1".

  std::string output_path;
  std::string lock_path = "/tmp/infiniband_exporter.lock";

  std::vector<std::string> listen_addresses;
  std::string web_config_path;
  bool exporter_metrics = true;
  bool admin_api = false;

  log::Level log_level = log::Level::info;
  log::Format log_format = log::Format::logfmt;
  bool log_conditions = true;
  std::vector<std::string> idle_flags;  // Remarks on flags that have no effect.
};

}  // namespace ibx::app
