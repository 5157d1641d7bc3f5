#include "infiniband_exporter/sources/tools/ibswinfo.h"

#include "infiniband_exporter/base/subprocess.h"
#include "infiniband_exporter/formats/ibswinfo.h"
#include "infiniband_exporter/mad/local_port.h"

namespace ibx::sources {
namespace {

// What follows the LID in the script's -d. Left to itself it takes the first active port, which may lead to another
// fabric. Under sudo the port is named only where that matters, since a rule may allow the plain form alone.
std::string port_suffix(const LocalPort& port, bool sudo) {
  if (port.device.empty() && port.number == 0) return "";
  const auto ours = mad::port_of_the_tools(port.device, port.number).value_or(port);
  if (sudo && ours == mad::port_of_the_tools("", 0)) return "";
  return fmt::format(",{},{}", ours.device, ours.number);
}

}  // namespace

void Ibswinfo::read(const Topology& topology, Shard shard, const Cancelled& cancelled) {
  std::vector<const Device*> switches;
  for (const Device& device : topology.devices) {
    if (device.is_switch() && is_unicast(device.lid) && shard.owns(device)) switches.push_back(&device);
  }
  const std::string suffix = port_suffix(topology.local_port, options_.sudo);
  std::vector<std::string> failures(switches.size());
  run_parallel(switches.size(), options_.max_concurrent, [&](std::size_t job) {
    if (cancelled()) return;
    const Device& device = *switches[job];
    const Time started = clock_.now();
    const CommandOutput output =
        run_command({.argv = {options_.path, "-d", fmt::format("lid-{}{}", device.lid, suffix)},
                     .sudo = options_.sudo,
                     .timeout = options_.timeout,
                     .cancelled = cancelled});
    const bool timed_out = output.error && output.error->cause == Error::Cause::timed_out;
    SwitchHardware hardware = formats::parse_ibswinfo(timed_out ? "" : output.out);
    if (output.error) failures[job] = fmt::format("{}: {}", device.name, output.error->message);
    // A round can take an hour, and the LID may have passed to another switch meanwhile.
    if (hardware.guid && hardware.guid != device.guid && hardware.guid != device.node_guid) {
      failures[job] = fmt::format("{}: the switch {} answered in its place", device.name, format_guid(*hardware.guid));
      hardware = {};
    }
    hardware.time = clock_.now();
    hardware.status = {.duration = hardware.time - started,
                       .error = !timed_out && (hardware.status.error || !failures[job].empty()),
                       .timeout = timed_out};
    if (!cancelled()) publish_(device.guid, std::move(hardware));
  });
  std::erase(failures, "");
  if (!cancelled()) failing_.report(failures.empty() ? "" : failures.front());
}

}  // namespace ibx::sources
