#include "infiniband_exporter/collectors/collector.h"
#include "infiniband_exporter/collectors/host_counters.h"

namespace ibx::collectors::of_host {
namespace {

using metrics::Batch;

metrics::Catalogue catalogue;
const HostCounters kCounters(catalogue);

const metrics::Family& gauge(std::string_view name, std::vector<std::string_view> labels, std::string help) {
  return catalogue.gauge(fmt::format("infiniband_host_{}", name), std::move(labels), std::move(help));
}

// clang-format off
const auto& kInfo = gauge("info", {"board_id", "device", "firmware_version", "hca_type"}, "The adapter's board and firmware. Always 1.");
const auto& kDeviceInfo = gauge("device_info", {"device", "node_guid", "pci_address", "driver", "driver_version"},
    "The adapter's place and driver. Only out-of-tree drivers, such as OFED's, have a version. Always 1.");
const auto& kPcieSpeed = gauge("pcie_speed_transfers_per_second", {"device"}, "Current speed of a PCIe lane.");
const auto& kPcieMaxSpeed = gauge("pcie_max_speed_transfers_per_second", {"device"}, "Highest speed of a PCIe lane.");
const auto& kPcieWidth = gauge("pcie_width_lanes", {"device"}, "Current width of the PCIe link.");
const auto& kPcieMaxWidth = gauge("pcie_max_width_lanes", {"device"}, "Greatest width of the PCIe link.");
const auto& kNumaNode = gauge("numa_node", {"device"}, "The NUMA node nearest to the adapter.");
const auto& kVirtualFunction = gauge("virtual_function", {"device"}, "1 for an SR-IOV virtual function.");
const auto& kTemperature = gauge("temperature_celsius", {"device", "sensor"}, "Temperature of the adapter or a module.");
const auto& kResources = gauge("resources", {"device", "type"}, "Verbs objects in use: qp, cq, mr, pd and others.");

const auto& kState = gauge("state_id", {"device", "port"}, "Port state: 1 down, 2 initializing, 3 armed, 4 active.");
const auto& kPhysicalState = gauge("physical_state_id", {"device", "port"}, "Physical state: 2 polling, 3 disabled, 5 link up.");
const auto& kRate = gauge("rate_bytes_per_second", {"device", "port"}, "The port's rate; on an mlx5 bond, one member's.");
const auto& kPortInfo = gauge("port_info", {"device", "port", "link_layer", "netdev", "guid", "lid", "sm_lid"},
    "The port's link layer and addresses. Always 1.");
const auto& kRole = gauge("port_role_info", {"device", "port", "role"}, "What the port is for: data, spare, virtual or management. Always 1.");
const auto& kGid = gauge("gid_info", {"device", "port", "index", "gid", "type", "netdev"},
    "A filled slot of the GID table; type is ib, roce_v1, roce_v2 or iwarp. Always 1.");
const auto& kPkey = gauge("pkey_info", {"device", "port", "index", "pkey"}, "A filled slot of the P_Key table. Always 1.");
const auto& kActiveMtu = gauge("active_mtu_bytes", {"device", "port"}, "The RDMA MTU in use.");
const auto& kMaxMtu = gauge("max_mtu_bytes", {"device", "port"}, "The largest RDMA MTU that the port supports.");
const auto& kIpoib = gauge("ipoib_info", {"device", "port", "netdev", "mode", "pkey"}, "An IPoIB interface. Always 1.");
const auto& kIpoibMtu = gauge("ipoib_mtu_bytes", {"device", "port", "netdev"}, "MTU of an IPoIB interface.");

const auto& kBond = gauge("bond_info", {"device", "bond", "mode", "hash_policy"}, "The bond behind the device. Always 1.");
const auto& kBondRate = gauge("bond_rate_bytes_per_second", {"device", "bond"}, "Sum over the members that carry traffic.");
const auto& kMemberActive = gauge("bond_member_active", {"device", "bond", "netdev"}, "1 if the member carries traffic.");
const auto& kMemberUp = gauge("bond_member_up", {"device", "bond", "netdev"}, "1 if the member has a link.");
const auto& kMemberAggregator = gauge("bond_member_aggregator_id", {"device", "bond", "netdev"}, "The member's LACP aggregator.");
const auto& kMemberLacp = gauge("bond_member_lacp_state", {"device", "bond", "netdev", "side"},
    "LACP state bits of the actor or partner: 8 in sync, 16 collecting, 32 distributing, 64 defaulted, 128 expired.");
const auto& kMemberFailures = catalogue.counter("infiniband_host_bond_member_link_failures_total", {"device", "bond", "netdev"},
    "Times the member's link failed.");
const auto& kHealthErrors = catalogue.counter("infiniband_host_health_errors_total", {"device", "reporter"},
    "Errors that one of devlink's health reporters has counted.");
const auto& kKernelEvents = catalogue.counter("infiniband_host_kernel_events_total", {"device", "kind"},
    "Known lines of the kernel log since the boot: fatal, recovered, loaded, reset, degraded, module_error, module_plugged, transmit_timeout, command_timeout, late_completion, low_power or harmless.");
const auto& kPcieErrors = catalogue.counter("infiniband_host_pcie_errors_total", {"device", "severity"},
    "PCIe errors at the adapter and at the bridges above it: correctable, nonfatal or fatal.");
// clang-format on

std::string text_of(std::optional<std::uint64_t> number) { return number ? std::to_string(*number) : ""; }

void add_adapter(const host::Device& device, Batch& batch) {
  const std::string_view name = device.name;
  std::string guid = device.node_guid;
  std::erase(guid, ':');
  batch.add(kInfo, {device.board_id, name, device.firmware, device.hca_type}, 1);
  batch.add(kDeviceInfo,
            {name, guid.empty() ? "" : "0x" + guid, device.pci_address, device.driver, device.driver_version}, 1);
  batch.add(kPcieSpeed, {name}, device.pcie.transfers_per_second);
  batch.add(kPcieMaxSpeed, {name}, device.pcie_maximum.transfers_per_second);
  batch.add(kPcieWidth, {name}, device.pcie.lanes);
  batch.add(kPcieMaxWidth, {name}, device.pcie_maximum.lanes);
  batch.add(kNumaNode, {name}, device.numa_node);
  batch.add(kVirtualFunction, {name}, device.is_virtual_function);
  for (const auto& [sensor, celsius] : device.celsius) batch.add(kTemperature, {name, sensor}, celsius);
  for (const auto& [type, count] : device.resources) batch.add(kResources, {name, type}, count);
  HostCounters::add_device(device, batch);
}

void add_health(const host::Device& device, const state::AdapterHealth& health, bool has_kernel_log, Batch& batch) {
  for (const auto& [name, reporter] : health.reporters) {
    if (device.reporters) batch.add(kHealthErrors, {device.name, name}, reporter.errors);
  }
  // A series that starts at 0 lets increase() see the first fault.
  if (has_kernel_log && !health.logged.contains(host::KernelEvent::fatal))
    batch.add(kKernelEvents, {device.name, to_string(host::KernelEvent::fatal)}, 0);
  for (const auto& [event, lines] : health.logged) {
    if (has_kernel_log) batch.add(kKernelEvents, {device.name, to_string(event)}, lines.count);
  }
  for (std::size_t severity = 0; severity < host::kPcieSeverities.size(); ++severity) {
    std::optional<std::uint64_t> sum = device.pcie_errors[severity];
    for (const host::PcieBridge& bridge : device.bridges) {
      if (bridge.errors[severity]) sum = sum.value_or(0) + *bridge.errors[severity];
    }
    batch.add(kPcieErrors, {device.name, host::kPcieSeverities[severity]}, sum);
  }
}

void add_port(std::string_view device, const host::Port& port, Batch& batch) {
  const std::string number = std::to_string(port.number);
  batch.add(kState, {device, number}, port.state);
  batch.add(kPhysicalState, {device, number}, port.physical_state);
  batch.add(kRate, {device, number}, port.bytes_per_second);
  batch.add(kPortInfo,
            {device, number, port.link_layer, port.netdev, port.guid ? format_guid(*port.guid) : "", text_of(port.lid),
             text_of(port.sm_lid)},
            1);
  if (port.mtu) batch.add(kActiveMtu, {device, number}, port.mtu->active);
  if (port.mtu && port.mtu->maximum != 0) batch.add(kMaxMtu, {device, number}, port.mtu->maximum);
  for (const host::Gid& gid : port.gids) {
    batch.add(kGid, {device, number, std::to_string(gid.index), gid.address, to_string(gid.type), gid.netdev}, 1);
  }
  for (const auto& [index, pkey] : port.pkeys) batch.add(kPkey, {device, number, std::to_string(index), pkey}, 1);
  for (const host::IpoibInterface& ipoib : port.ipoib) {
    batch.add(kIpoib, {device, number, ipoib.netdev, ipoib.mode, ipoib.pkey}, 1);
    batch.add(kIpoibMtu, {device, number, ipoib.netdev}, ipoib.mtu);
  }
  kCounters.add_port(port, std::array<std::string_view, 2>{device, number}, batch);
}

void add_bond(std::string_view device, const host::Bond& bond, Batch& batch) {
  batch.add(kBond, {device, bond.name, bond.mode, bond.hash_policy}, 1);
  batch.add(kBondRate, {device, bond.name}, bond.bytes_per_second());
  for (const host::BondMember& member : bond.members) {
    batch.add(kMemberActive, {device, bond.name, member.netdev}, member.active);
    batch.add(kMemberUp, {device, bond.name, member.netdev}, member.link_up);
    batch.add(kMemberAggregator, {device, bond.name, member.netdev}, member.aggregator);
    batch.add(kMemberLacp, {device, bond.name, member.netdev, "actor"}, member.actor_state);
    batch.add(kMemberLacp, {device, bond.name, member.netdev, "partner"}, member.partner_state);
    batch.add(kMemberFailures, {device, bond.name, member.netdev}, member.link_failures);
  }
}

class HostCollector final : public Collector {
 public:
  explicit HostCollector(const Settings& settings) : node_exporter_names_(settings.has("host.node-exporter-names")) {}

  void declare(state::Parts& needs) const override { needs.host = true; }

  Health collect(const Scrape& scrape, Batch& batch) override {
    for (const auto& device : scrape.host->devices) {
      add_adapter(*device, batch);
      std::set<std::string_view> bonds;  // Both ports of an adapter can be on one.
      const state::AdapterRecord* adapter = scrape.snapshot.world->host->find_adapter(device->name);
      if (adapter != nullptr) add_health(*device, adapter->health, scrape.host->kernel_log.has_value(), batch);
      for (const host::Port& port : device->ports) {
        add_port(device->name, port, batch);
        if (const auto* record = adapter != nullptr ? adapter->find_port(port.number) : nullptr)
          batch.add(kRole, {device->name, std::to_string(port.number), to_string(record->role)}, 1);
        if (port.bond && bonds.insert(port.bond->name).second) add_bond(device->name, *port.bond, batch);
      }
    }
    if (node_exporter_names_) batch.rename_prefix("infiniband_host_", "node_infiniband_");
    return {.timeouts = scrape.host->timeouts(), .reading_time = scrape.host->duration};
  }

 private:
  bool node_exporter_names_;
};

}  // namespace

Spec spec() {
  return {.name = "host",
          .help = "This host's RDMA devices",
          .about = About::this_host,
          .enabled = Default::unless_split,
          .options = {{"node-exporter-names", false, "Use node_infiniband_ in place of infiniband_host_"}},
          .catalogue = &catalogue,
          .make = [](const Settings& settings) { return std::make_unique<HostCollector>(settings); }};
}

}  // namespace ibx::collectors::of_host
