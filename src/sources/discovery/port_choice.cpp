#include "infiniband_exporter/sources/discovery/port_choice.h"

#include <fmt/format.h>

#include <thread>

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

Result<LocalPort> PortChooser::choose(const BackendOptions& options, const Cancelled& cancelled) {
  if (!pending_.valid()) {
    std::packaged_task<Result<LocalPort>()> task([options] { return port_to_use(options); });
    pending_ = task.get_future();
    std::thread(std::move(task)).detach();
  }
  const Time deadline = Steady::now() + options.discovery_timeout;
  while (pending_.wait_for(10ms) != std::future_status::ready) {
    if (cancelled() || Steady::now() >= deadline)
      return fail(Error::Cause::timed_out, "discovery did not finish: this host's ports were not read in {}",
                  format_duration(options.discovery_timeout));
  }
  return pending_.get();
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
