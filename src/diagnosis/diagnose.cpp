#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/diagnosis/checks.h"

namespace ibx::diagnosis {
namespace {

using enum Check;

// Empty if the fabric can be checked.
std::string obstacle(const fabric::FabricReading* reading) {
  if (reading == nullptr) return "no fabric collector is on";
  if (reading->topology_is_current()) return {};
  const std::optional<Error>& error = reading->error ? reading->error : reading->discovery.error;
  return "the fabric cannot be read" + (error ? ": " + error->message : "");
}

void check_fabric(const Evidence& evidence, const Options& options, Report& report) {
  const fabric::Topology& topology = *evidence.fabric->topology;
  const FabricCase fabric{*evidence.fabric, topology, links_of(topology), evidence.history, options};
  check_subnet_managers(fabric, report);
  check_addresses(fabric, report);
  check_presence(fabric, report);
  check_link_rates(fabric, report);
  check_link_counters(fabric, report);
  if (evidence.expected != nullptr) check_cabling(fabric, *evidence.expected, report);
  report.skip({link_missing, link_miswired, link_unexpected}, "there is no --fabric.expected-topology");
}

void check_host(const Evidence& evidence, const fabric::FabricReading* watched, const Options& options,
                Report& report) {
  const auto is_on_watched_fabric = [&](const host::Port& port) {
    return watched != nullptr && !watched->plan.switches.empty() && port.guid && watched->topology->find(*port.guid);
  };
  const HostCase host{*evidence.host, evidence.history, options, is_on_watched_fabric};
  check_adapters(host, report);
  check_roce(host, report);
}

// Where one finding explains another, only the cause stays.
void drop_consequences(const fabric::FabricReading* watched, const Options& options, Report& report) {
  std::set<std::pair<std::string, std::optional<unsigned>>> explained_links;
  bool no_subnet_manager = false;
  for (const Finding& finding : report.findings) {
    if (options.ignored.contains(finding.check)) continue;
    if (finding.check == link_flapping || finding.check == link_missing || finding.check == link_miswired) {
      explained_links.emplace(finding.place.guid, finding.place.port);
    }
    no_subnet_manager = no_subnet_manager || finding.check == sm_missing;
  }
  std::erase_if(report.findings, [&](const Finding& finding) {
    if (finding.check == link_down) return explained_links.contains({finding.place.guid, finding.place.port});
    if (finding.check != port_initializing || !no_subnet_manager) return false;
    const fabric::LocalPort& ours = watched->topology->local_port;
    return (finding.place.device == ours.device && finding.place.port == ours.number) ||
           watched->topology->find(parse_hex(finding.place.guid).value_or(0)).has_value();
  });
}

}  // namespace

Place place_of(const fabric::Identity& device) {
  return {.guid = fabric::format_guid(device.guid), .name = device.name};
}

Place place_of(const fabric::Identity& device, std::uint8_t port, const std::string& peer) {
  return {fabric::format_guid(device.guid), port, device.name, peer};
}

Place Link::place() const { return place_of(*near.device, near.port->number, far.device->name); }

std::vector<Link> links_of(const fabric::Topology& topology) {
  std::vector<Link> links;
  const auto rank = [](const End& end) { return std::tuple(!end.device->is_switch(), end.index, end.port->number); };
  for (fabric::DeviceIndex index = 0; index < topology.devices.size(); ++index) {
    const fabric::Device& device = topology.devices[index];
    for (const fabric::Port& port : device.ports) {
      if (!port.has_peer()) continue;
      const fabric::Device& peer = topology.devices[port.peer];
      const Link link{{index, &device, &port}, {port.peer, &peer, peer.find_port(port.peer_port)}};
      if (link.far.port != nullptr && rank(link.near) < rank(link.far)) links.push_back(link);
    }
  }
  return links;
}

bool FabricCase::is_down(const Link& link) const {
  return reading.state_of(link.near.index, *link.near.port) == fabric::PortState::down ||
         reading.state_of(link.far.index, *link.far.port) == fabric::PortState::down;
}

bool FabricCase::is_silent(fabric::DeviceIndex index) const {
  if (reading.contact_with(index) != fabric::Contact::answered)
    return reading.contact_with(index) == fabric::Contact::silent;
  const fabric::DeviceReading& device = *reading.devices[index];
  const fabric::GroupStatus& status = device.status(fabric::Group::base);
  return (status.error || status.timeout) && std::ranges::none_of(device.ports, [](const fabric::PortReading& port) {
           return port.has(fabric::kLinkDowned);
         });
}

void Tally::add(std::string_view name, const std::optional<Rise>& rise) {
  measured = measured || rise;
  if (!rise || rise->amount == 0) return;
  total = {total.amount + rise->amount, std::max(total.over, rise->over)};
  parts.push_back(fmt::format("{} +{}", name, rise->amount));
}

std::string Tally::describe() const { return fmt::format("{} in {}", join(parts, ", "), format_duration(total.over)); }

std::string describe_link_downs(const Rise& downs) {
  return fmt::format("went down {} times in {}", downs.amount, format_duration(downs.over));
}

Report diagnose(const Evidence& evidence, const Options& options) {
  Report report;
  const std::string no_fabric = obstacle(evidence.fabric);
  const fabric::FabricReading* watched = no_fabric.empty() ? evidence.fabric : nullptr;
  if (watched != nullptr) check_fabric(evidence, options, report);
  if (evidence.host != nullptr && !evidence.host->devices.empty()) check_host(evidence, watched, options, report);
  const std::string no_host =
      evidence.host == nullptr ? "the host and roce collectors are off" : "this host has no RDMA device";
  for (const CheckSpec& spec : kChecks) report.skip({spec.check}, spec.check < port_initializing ? no_fabric : no_host);
  drop_consequences(watched, options, report);
  report.finish(options.ignored);
  return report;
}

}  // namespace ibx::diagnosis
