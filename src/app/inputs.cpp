#include "infiniband_exporter/app/inputs.h"

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/topology_text.h"
#include "infiniband_exporter/mad/umad.h"
#include "infiniband_exporter/sources/counters/native_poller.h"
#include "infiniband_exporter/sources/discovery/native.h"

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
  if (config.expected_topology_path.empty()) return Files{std::move(*names), nullptr};
  auto expected = formats::load_topology(config.expected_topology_path);
  if (!expected) return fail("expected topology: {}", expected.error().message);
  names->apply(*expected);
  return Files{std::move(*names), std::make_shared<const Topology>(std::move(*expected))};
}

Result<std::uint64_t> load_m_key(const Config& config) {
  if (config.m_key_path.empty()) return 0;
  const auto text = read_text_file(config.m_key_path, kMebibyte);
  if (!text) return fail(text.error());
  const auto key = parse_integer(trim(*text));
  if (!key) return fail("{} must hold one 64-bit number, such as 0x1234", config.m_key_path);
  return *key;
}

sources::Backend make_backend(const Config& config) {
  if (config.tools) {
    sources::ToolOptions tools = *config.tools;
    tools.needs_node_guids = !name_map_path(config).empty();
    return sources::make_tools_backend(config.backend, tools);
  }
  // The first port that works is kept: when it goes down, the next one may well lead to another fabric.
  auto discover = [options = config.backend](const Cancelled& cancelled) mutable {
    auto topology = sources::discover_in_child(options, cancelled);
    if (topology) {
      options.device = topology->local_port.device;
      options.port = topology->local_port.number;
    }
    return topology;
  };
  auto service = std::make_shared<mad::Service>(mad::open_umad_transport, sources::limits_for(config.backend));
  return {std::move(discover),
          std::make_unique<sources::NativePoller>(std::move(service), config.backend.device_timeout)};
}

}  // namespace ibx::app
