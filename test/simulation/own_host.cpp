#include "simulation/own_host.h"

namespace ibx::simulation {
namespace {

constexpr double kBytesPerSecond = 25e9;
constexpr unsigned kRocePriority = 3;

host::Device make_adapter(std::string name, unsigned slot) {
  const host::PcieLink pcie{16e9, 16};
  host::Device device{.name = std::move(name),
                      .board_id = "MT_0000000223",
                      .firmware = "20.39.1002",
                      .driver = "mlx5_core",
                      .pci_address = fmt::format("0000:{:02x}:00.0", slot),
                      .pcie = pcie,
                      .pcie_maximum = pcie,
                      .pci_model = "15b3:101b",
                      .pcie_errors = {0, 0, 0},
                      .reporters = {{{"fw_fatal"}}}};
  device.gpu_path = {.gpus = {"0000:40:00.0"}, .may_need_acs = false};
  device.ports.push_back({.number = 1,
                          .state = host::Port::kActive,
                          .bytes_per_second = kBytesPerSecond,
                          .link_layer = "InfiniBand",
                          .lanes = 4});
  return device;
}

host::Device make_roce_adapter(std::string name, unsigned slot, const std::vector<std::string>& netdevs) {
  host::Device device = make_adapter(std::move(name), slot);
  host::Port& port = device.ports.front();
  port.link_layer = "Ethernet";
  port.is_roce = true;
  port.netdev = netdevs.size() > 1 ? "bond0" : netdevs.front();
  port.netdev_mtu = 4200;
  port.mtu = {4096, 4096};
  port.counters = {{"port_xmit_data", 1U << 30U}};
  port.hw_counters = {{"packet_seq_err", 0}};
  port.gids = {{3, "0000:0000:0000:0000:0000:ffff:c000:0201", host::GidType::roce_v2, port.netdev}};
  port.addresses = {{.netdev = port.netdev,
                     .address = 0x0a000001U + (slot << 8U),
                     .prefix_length = 24,
                     .arp = host::InterfaceAddress::Arp()}};
  port.roce = {.priority = host::RocePriority{kRocePriority, "the flag"}};
  if (netdevs.size() > 1) port.bond = {"bond0", "802.3ad"};
  for (const std::string& netdev : netdevs) {
    host::RoceLink link{netdev, 4200, host::Dcb{.pfc = 1U << kRocePriority}};
    link.ecn_notification.fill(true);
    link.ecn_reaction.fill(true);
    link.statistics[{host::Statistic::pause_microseconds, "tx", kRocePriority}] = 0;
    port.roce->links.push_back(link);
    port.wires.push_back({netdev, 1, 0, 0});
    if (port.bond) port.bond->members.push_back({netdev, true, true, kBytesPerSecond});
  }
  return device;
}

// The kernel asks the adapter for the same counters that a sweep reads.
void follow_model(Model& model, host::Port& port) {
  const Socket socket{Model::kOwnHost, 1};
  const Cable& cable = *model.cable_at(socket);
  port.state = !model.is_up(cable) ? host::Port::kDown
               : cable.is_active   ? host::Port::kActive
                                   : host::Port::kInitializing;
  port.guid = model.nodes[Model::kOwnHost].guid;
  port.lid = model.nodes[Model::kOwnHost].lid;
  port.lanes = cable.is_narrow ? 1 : 4;
  port.bytes_per_second = cable.is_narrow ? kBytesPerSecond / 4 : kBytesPerSecond;
  port.counters["port_xmit_data"] = 1U << 30U;
  port.counters["link_downed"] = model.counters_at(socket).downs % 200;  // It is narrow, and must not stick.
  port.counters.try_emplace("symbol_error", 0);
}

}  // namespace

OwnHost::OwnHost(Model& fabric) : model(fabric), devices{make_adapter("mlx5_0", 0x10)} {
  port("mlx5_0").ipoib = {{.netdev = "ib0",
                           .mode = "datagram",
                           .pkey = "0xffff",
                           .mtu = 2044,
                           .is_switched_on = true,
                           .has_carrier = true,
                           .had_carrier = true}};
}

void OwnHost::add_ethernet() {
  devices.push_back(make_roce_adapter("mlx5_1", 0x11, {"eth1"}));
  devices.push_back(make_roce_adapter("mlx5_2", 0x12, {"eth2"}));
  devices.push_back(make_roce_adapter("mlx5_bond_0", 0x13, {"eth3", "eth4"}));
  for (unsigned number = 1; number <= 4; ++number)
    neighbors[fmt::format("eth{}", number)] = {"tor1", fmt::format("Ethernet{}", number), 9216, 1U << kRocePriority};
}

host::Device& OwnHost::device(const std::string& name) {
  return *std::ranges::find(devices, name, &host::Device::name);
}

void OwnHost::pass(Duration duration) {
  for (const auto& [name, process] : processes) process(*this, duration / 1s);
}

std::shared_ptr<const host::HostReading> OwnHost::read(const Clock& clock) {
  follow_model(model, port("mlx5_0"));
  auto reading =
      std::make_shared<host::HostReading>(host::HostReading{.time = clock.now(), .boot_id = clock.boot_id()});
  reading->with_verbs.emplace();
  for (host::Device& adapter : devices) {
    if (missing.contains(adapter.name)) continue;
    adapter.time = clock.now();
    reading->devices.push_back(std::make_shared<const host::Device>(adapter));
    if (!without_verbs.contains(adapter.name)) reading->with_verbs->insert(adapter.name);
  }
  return reading;
}

}  // namespace ibx::simulation
