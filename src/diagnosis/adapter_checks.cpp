#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/diagnosis/checks.h"

namespace ibx::diagnosis {
namespace {

using enum Check;
using host::Device;
using host::Port;

// The physical errors of counters/, with the value at which each sticks.
constexpr std::array<std::pair<std::string_view, std::uint64_t>, 4> kErrorCounters{
    {{"symbol_error", 0xffff},
     {"port_rcv_errors", 0xffff},
     {"link_error_recovery", 0xff},
     {"local_link_integrity_errors", 0xf}}};

std::optional<std::uint64_t> value_of(const host::Counters& counters, std::string_view name) {
  const auto found = counters.find(name);
  return found != counters.end() ? std::optional(found->second) : std::nullopt;
}

void check_state(const HostCase& host, const Device& device, const Port& port, Report& report) {
  if (!port.state) return;
  report.ran.insert(port_initializing);
  if (port.state == Port::kInitializing) {
    report.add(port_initializing, place_of(device, port), "has a link, but no subnet manager has made it active");
  }
  if (host.history == nullptr) return;
  report.ran.insert(port_down);
  const auto active = host.history->active_ports.find({device.name, port.number});
  if (port.state == Port::kDown && active != host.history->active_ports.end()) {
    report.add(port_down, place_of(device, port),
               fmt::format("is down, and was active {} ago", format_duration(host.reading.time - active->second)));
  }
}

// This host's own cable, for a node that does not watch the fabric.
void check_own_link(const HostCase& host, const Device& device, const Port& port, Report& report) {
  if (port.counters.empty() || port.link_layer == "Ethernet" || host.is_on_watched_fabric(port)) return;
  report.ran.insert(counter_saturated);
  Tally errors;
  std::vector<std::string> stuck;
  for (const auto& [name, maximum] : kErrorCounters) {
    const auto since_link_came_up = [&, file = name](const Port& then) {
      return value_of(then.counters, "link_downed") == value_of(port.counters, "link_downed")
                 ? value_of(then.counters, file)
                 : std::nullopt;
    };
    errors.add(name, host.rise(device, port, since_link_came_up));
    if (value_of(port.counters, name) == maximum) stuck.emplace_back(name);
  }
  if (!stuck.empty())
    report.add(counter_saturated, place_of(device, port), join(stuck, ", ") + " stuck at the maximum");

  const Options& options = host.options;
  const auto downs = host.rise(device, port, &Port::counters, "link_downed");
  if (downs) report.ran.insert(link_flapping);
  if (errors.measured) report.ran.insert(link_errors);
  if (downs && downs->reaches(options.link_downs, options.window)) {
    report.add(link_flapping, place_of(device, port), describe_link_downs(*downs));
  } else if (errors.total.reaches(options.link_errors, options.window)) {
    report.add(link_errors, place_of(device, port), errors.describe());
  }
}

void check_pcie(const Device& device, Report& report) {
  const auto& [speed, lanes] = device.pcie;
  const auto& [top_speed, most_lanes] = device.pcie_maximum;
  if (device.is_virtual_function == true) return;
  std::vector<std::string> shortfalls;
  if (lanes && most_lanes) {
    report.ran.insert(pcie_degraded);
    if (*lanes < *most_lanes) shortfalls.push_back(fmt::format("{} of {} lanes", *lanes, *most_lanes));
  }
  if (speed && top_speed) {
    report.ran.insert(pcie_degraded);
    if (*speed < *top_speed) shortfalls.push_back(fmt::format("{:g} of {:g} GT/s", *speed / 1e9, *top_speed / 1e9));
  }
  if (!shortfalls.empty())
    report.add(pcie_degraded, {.device = device.name}, "its PCIe link runs at " + join(shortfalls, " and "));
}

void check_bond(const Device& device, const Port& port, const host::Bond& bond, Report& report) {
  report.ran.insert(bond_degraded);
  for (const host::BondMember& member : bond.members) {
    Place place = place_of(device, port);
    place.netdev = member.netdev;
    if (member.link_up == false) {
      report.add(bond_degraded, place, fmt::format("this member of {} is down", bond.name));
    } else if (bond.uses_lacp() && member.active == false) {
      report.add(bond_degraded, place,
                 fmt::format("this member of {} is up, but outside its LACP aggregator", bond.name));
    }
  }
}

}  // namespace

Place place_of(const Device& device, const Port& port) {
  return {.guid = port.guid ? fabric::format_guid(*port.guid) : "",
          .port = port.number,
          .device = device.name,
          .netdev = port.netdev};
}

std::optional<Rise> HostCase::rise(const Device& device, const Port& port, const Value& value) const {
  const auto now = value(port);
  if (!now || history == nullptr) return std::nullopt;
  std::optional<Rise> result;
  std::uint64_t later = *now;
  for (auto earlier = history->host.rbegin(); earlier != history->host.rend(); ++earlier) {
    const auto& devices = (*earlier)->devices;
    const auto same_device = std::ranges::find(devices, device.name, [](const auto& other) { return other->name; });
    if ((*earlier)->time >= reading.time || same_device == devices.end()) continue;
    const auto same_port = std::ranges::find((*same_device)->ports, port.number, &Port::number);
    const auto before = same_port != (*same_device)->ports.end() ? value(*same_port) : std::nullopt;
    if (!before) continue;
    if (*before > later) break;
    later = *before;
    result = Rise{*now - later, reading.time - (*earlier)->time};
  }
  return result;
}

std::optional<Rise> HostCase::rise(const Device& device, const Port& port, host::Counters Port::* table,
                                   std::string_view name) const {
  return rise(device, port, [&](const Port& then) { return value_of(then.*table, name); });
}

void check_adapters(const HostCase& host, Report& report) {
  for (const auto& device : host.reading.devices) {
    check_pcie(*device, report);
    for (const Port& port : device->ports) {
      check_state(host, *device, port, report);
      check_own_link(host, *device, port, report);
      if (port.bond) check_bond(*device, port, *port.bond, report);
    }
  }
  if (host.history == nullptr) report.skip({port_down}, kNeedsTwoReadings);
  report.skip({port_initializing, port_down}, "no port tells its state");
  report.skip({pcie_degraded}, "no adapter tells its PCIe link");
  report.skip({bond_degraded}, "no port is on a bond");
}

}  // namespace ibx::diagnosis
