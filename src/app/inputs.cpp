#include "infiniband_exporter/app/inputs.h"

#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/app/dump.h"
#include "infiniband_exporter/mad/umad.h"
#include "infiniband_exporter/sources/counters/native_poller.h"
#include "infiniband_exporter/sources/discovery/key_files.h"
#include "infiniband_exporter/sources/discovery/libibnetdisc.h"
#include "infiniband_exporter/sources/discovery/port_choice.h"
#include "infiniband_exporter/sources/discovery/walk.h"

namespace ibx::app {
namespace {

std::string name_map_path(const Config& config) {
  constexpr const char* kSystemMap = "/etc/rdma/ib-node-name-map";
  return config.name_map_path.value_or(::access(kSystemMap, R_OK) == 0 ? kSystemMap : "");
}

}  // namespace

Result<Files> load_files(const Config& config) {
  const std::string path = name_map_path(config);
  auto names = path.empty() ? formats::NameMap{} : formats::NameMap::load(path);
  if (!names) return fail("node name map: {}", names.error().message);
  Files files{std::move(*names)};
  if (!config.expected_topology_path.empty()) {
    auto plan = formats::CablingPlan::load(config.expected_topology_path, files.names);
    if (!plan) return fail("expected topology: {}", plan.error().message);
    files.plan = std::make_shared<const formats::CablingPlan>(std::move(*plan));
  }
  if (config.silences_path.empty()) return files;
  const auto is_check = [](std::string_view name) { return analysis::find_check(name) != nullptr; };
  auto silences = formats::load_silences(config.silences_path, is_check);
  if (!silences) return fail("silences: {}", silences.error().message);
  files.silences = std::move(*silences);
  return files;
}

Result<> check_m_keys(const BackendOptions& options) {
  const auto keys = sources::load_port_keys(options.m_key_path);
  if (!keys) return fail(keys.error());
  if (!keys->by_port.empty() && options.discovery != BackendOptions::Discovery::native)
    return fail("{}", sources::kNeedsOneKey);
  return {};
}

sources::Backend make_backend(const Config& config) {
  if (config.dump) return make_dump_backend(config);
  if (config.tools) {
    sources::ToolOptions tools = *config.tools;
    tools.needs_node_guids = !name_map_path(config).empty();
    return sources::make_tools_backend(config.backend, tools);
  }
  // The first port that works is kept: when it goes down, the next one may well lead to another fabric.
  const auto options = std::make_shared<BackendOptions>(config.backend);
  const auto keep = [options](const LocalPort& port) {
    options->device = port.device;
    options->port = port.number;
  };
  mad::Limits limits = sources::limits_for(config.backend);
  if (config.mode == Mode::daemon) limits.longest_hold = 1s;
  if (!options->m_key_path.empty()) limits.keys = sources::keyring_of(options->m_key_path);
  auto service = std::make_shared<mad::Service>(mad::open_umad_transport, limits);
  auto discover = [=, ports = std::make_shared<sources::PortChooser>()](const Cancelled& cancelled) {
    const auto walk = [&](const LocalPort& port) { return sources::walk_fabric(*service, port, *options, cancelled); };
    const auto with_partition = [&](Topology found) {
      return sources::with_chosen_partition(std::move(found), *options);
    };
    auto topology = options->discovery == BackendOptions::Discovery::native
                        ? ports->choose(*options, cancelled).and_then(walk)
                        : sources::discover_in_child(*options, cancelled).and_then(with_partition);
    if (topology) keep(topology->local_port);
    return topology;
  };
  auto adopt_port = [=](const LocalPort& stored) {
    const bool is_ours = sources::port_to_use(*options) == stored;
    if (is_ours) keep(stored);
    return is_ours;
  };
  return {std::move(discover), std::make_unique<sources::NativePoller>(service, config.backend.device_timeout), service,
          std::move(adopt_port)};
}

}  // namespace ibx::app
