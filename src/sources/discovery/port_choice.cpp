#include "infiniband_exporter/sources/discovery/port_choice.h"

#include <fmt/format.h>

#include "infiniband_exporter/sources/host/pci.h"

namespace ibx::sources {
namespace {

bool is_avoided(const BackendOptions& options, const std::string& device) {
  host::ReadGate gate;
  return options.device.empty() && host::manages_nvswitches(options.sysfs, device, gate);
}

}  // namespace

std::vector<mad::LocalCandidate> fabric_ports(const BackendOptions& options) {
  std::vector<mad::LocalCandidate> ports = mad::list_local_ports();
  for (mad::LocalCandidate& port : ports) port.manages_nvswitches = port.infiniband && is_avoided(options, port.device);
  return ports;
}

Result<Topology> with_chosen_partition(Topology topology, const BackendOptions& options) {
  LocalPort& ours = topology.local_port;
  for (const mad::LocalCandidate& port : options.p_key ? mad::list_local_ports() : std::vector<mad::LocalCandidate>()) {
    if (port.device != ours.device || port.number != ours.number) continue;
    const auto partition = port.find_partition(*options.p_key);
    if (!partition) {
      return fail("{} port {} is not in the partition {:#06x} of --fabric.p-key; it has {:#06x}", port.device,
                  port.number, *options.p_key, fmt::join(port.p_keys, ", "));
    }
    ours.partition = *partition;
  }
  ours.partition.service_level = options.service_level.value_or(ours.partition.service_level);
  return topology;
}

Result<LocalPort> port_to_use(const BackendOptions& options) {
  return mad::choose_local_port(fabric_ports(options), options.device, options.port, mad::check_umad_access)
      .and_then([&](const LocalPort& port) {
        Topology topology;
        topology.local_port = port;
        return with_chosen_partition(std::move(topology), options).map([](const Topology& chosen) {
          return chosen.local_port;
        });
      });
}

Result<BackendOptions> with_port_for_the_tools(BackendOptions options) {
  const auto by_default = options.device.empty() ? mad::port_of_the_tools("", options.port) : std::nullopt;
  if (!by_default || !is_avoided(options, by_default->device)) return options;
  const auto has_access = [](const mad::LocalCandidate& /*port*/) {
    return Result<>();
  };  // That is the tools' concern.
  return mad::choose_local_port(fabric_ports(options), "", options.port, has_access).map([&](const LocalPort& port) {
    options.device = port.device;
    options.port = port.number;
    return options;
  });
}

}  // namespace ibx::sources
