#include "infiniband_exporter/sources/host/device_reader.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/sources/host/network.h"

namespace ibx::host {
namespace {

constexpr Duration kMemoryLife = 1min;
constexpr unsigned kSpareSlots = 8;
constexpr std::uint64_t kIwarpNode = 4;

// "2.5 Gb/sec (1X SDR)" or "16.0 GT/s PCIe", in units of one.
std::optional<double> parse_giga(std::string_view text) {
  const auto value = parse_double(next_word(text));
  return value && *value >= 0 ? std::optional(*value * 1e9) : std::nullopt;
}

// An empty slot is all zeros, or the default prefix alone. An iWARP GID is a MAC address and then zeros.
bool is_filled(std::string_view gid) {
  consume(gid, "fe80:");
  return gid.find_first_not_of("0:") != std::string_view::npos;
}

// The lower half of a GID.
std::optional<std::uint64_t> interface_id(std::string gid) {
  std::erase(gid, ':');
  const auto id = gid.size() == 32 ? parse_hex(gid.substr(16)) : std::nullopt;
  return id == 0 ? std::nullopt : id;
}

// Calls `read` on the first `limit` slots of a table, and sets the limit for the next time.
template <class Read>
void read_slots(const Directory& table, std::optional<unsigned>& limit, Read read) {
  unsigned used = 0;
  if (!limit) {
    for (const unsigned index : table.list_numbers()) {
      if (read(index)) used = index + 1;
    }
  } else {
    for (unsigned index = 0; table && index < std::max(*limit, used + kSpareSlots); ++index) {
      if (read(index)) used = index + 1;
    }
  }
  limit = used;
}

void read_gids(const Directory& directory, bool iwarp, std::optional<unsigned>& limit, Port& port) {
  const Directory table = directory / "gids";

  read_slots(table, limit, [&](unsigned index) {
    const std::string slot = std::to_string(index);
    Gid gid{index, table.text(slot)};
    if (!is_filled(gid.address)) return false;
    if (index == 0) port.guid = interface_id(gid.address);
    gid.type = iwarp ? GidType::iwarp : GidType::ib;
    if (port.is_roce) {
      const std::string type = directory.text("gid_attrs/types/" + slot);
      gid.type = type.empty() ? GidType::unknown : type == "RoCE v2" ? GidType::roce_v2 : GidType::roce_v1;
    }
    if (port.link_layer == "Ethernet") gid.netdev = directory.text("gid_attrs/ndevs/" + slot);
    port.gids.push_back(std::move(gid));
    return true;
  });
}

void read_pkeys(const Directory& table, std::optional<unsigned>& limit, Port& port) {
  read_slots(table, limit, [&](unsigned index) {
    std::string pkey = table.text(std::to_string(index));
    const bool filled = (parse_hex(pkey).value_or(0) & 0x7fffU) != 0;  // The top bit is membership.
    if (filled) port.pkeys[index] = std::move(pkey);
    return filled;
  });
}

void read_temperatures(const Directory& hwmon, Device& device) {
  for (const std::string& chip : hwmon.list()) {
    const Directory sensors = hwmon / chip;
    for (const std::string& file : sensors.list()) {
      if (!file.starts_with("temp") || !file.ends_with("_input")) continue;
      const std::string sensor = file.substr(0, file.find('_'));
      const std::string label = sensors.text(sensor + "_label");
      if (const auto milli = parse_double(sensors.text(file)))
        device.celsius[label.empty() ? sensor : label] = *milli / 1000;
    }
  }
}

PcieLink read_pcie(const Directory& adapter, const std::string& kind) {
  PcieLink link{parse_giga(adapter.text(kind + "_link_speed")), adapter.number(kind + "_link_width")};
  if (link.lanes == 0 || link.lanes > 32) link.lanes.reset();  // What a function without a link reports.
  return link;
}

void identify_adapter(const Directory& root, const Directory& directory, Device& device) {
  const Directory adapter = directory / "device";
  if (!adapter) return;
  device.pcie_maximum = read_pcie(adapter, "max");
  device.numa_node = adapter.number("numa_node");
  device.is_virtual_function = adapter.has("physfn");
  device.pci_address = directory.link_target("device");
  device.driver = adapter.link_target("driver");
  if (!device.driver.empty()) device.driver_version = root.text("module/" + device.driver + "/version");
}

}  // namespace

std::optional<Device> DeviceReader::read() {
  const Directory root(options_.sysfs, gate_);
  const Directory directory = root / ("class/infiniband/" + name_);
  const Directory ports = directory / "ports";
  if (!ports) return std::nullopt;
  auto [expires, device, iwarp] = identify(root, directory);
  const Directory adapter = directory / "device";
  device.pcie = read_pcie(adapter, "current");
  read_temperatures(adapter / "hwmon", device);
  device.hw_counters = (directory / "hw_counters").counters(open_files_);
  const auto resources = [&] { return kernel_->rdma_resources(name_); };
  device.resources =
      gate_.pass(ReadGate::Key("resources"), resources, ReadGate::Retry::with_back_off).value_or(Counters{});
  for (const unsigned number : ports.list_numbers()) device.ports.push_back(read_port(root, directory, number, iwarp));
  return std::move(device);
}

DeviceReader::Identity DeviceReader::identify(const Directory& root, const Directory& directory) {
  std::unique_lock lock(mutex_);
  if (identity_.expires > Steady::now()) return identity_;
  lock.unlock();
  Identity identity{Steady::now() + kMemoryLife,
                    {name_, directory.text("board_id"), directory.text("fw_ver"), directory.text("hca_type"),
                     directory.text("node_guid")},
                    directory.number("node_type") == kIwarpNode};
  identify_adapter(root, directory, identity.device);
  lock.lock();
  return identity_ = identity;
}

DeviceReader::PortMemory DeviceReader::recall(const Port& port) {
  const std::scoped_lock lock(mutex_);
  const PortMemory& memory = ports_[port.number];
  if (memory.expires > Steady::now() && memory.state == port.state) return memory;
  return {.expires = Steady::now() + kMemoryLife, .state = port.state};
}

Port DeviceReader::read_port(const Directory& root, const Directory& device, unsigned number, bool iwarp) {
  const Directory directory = device / fmt::format("ports/{}", number);
  Port port{number, directory.number("state"), directory.number("phys_state")};
  if (const auto bits = parse_giga(directory.text("rate"))) port.bytes_per_second = *bits / 8;
  port.link_layer = directory.text("link_layer");
  port.is_roce = port.link_layer == "Ethernet" && !iwarp;
  if (port.link_layer != "Ethernet") {  // Each of these is a firmware command.
    port.lid = directory.number("lid");
    port.sm_lid = directory.number("sm_lid");
  }
  port.counters = (directory / "counters").counters(open_files_);
  port.legacy_counters = (directory / "counters_ext").counters(open_files_);

  // sysfs mounted in another network namespace has no counters, and that namespace's interfaces are not ours.
  bool foreign_namespace = false;
  if (const Directory hw_counters = directory / "hw_counters") {
    // On mlx5 this one fills the cache for the rest.
    port.hw_counters = hw_counters.counters(open_files_, "rx_write_requests");
  } else {
    const auto ask = [&] { return kernel_->rdma_counters(name_, number); };
    port.hw_counters =
        gate_.pass(ReadGate::Key("counters") / std::to_string(number), ask, ReadGate::Retry::with_back_off)
            .value_or(Counters{});
    foreign_namespace = !port.hw_counters.empty();
  }

  PortMemory memory = recall(port);
  read_gids(directory, iwarp, memory.gid_slots, port);
  read_pkeys(directory / "pkeys", memory.pkey_slots, port);
  if (!port.gids.empty()) port.netdev = port.gids.front().netdev;
  if (!foreign_namespace) read_network(root, device, port);
  if (!memory.mtu_was_read || memory.netdev_mtu != port.netdev_mtu) {
    memory.mtu =
        gate_.pass(ReadGate::Key("mtu") / std::to_string(number), [&] { return kernel_->rdma_mtu(name_, number); });
    memory.netdev_mtu = port.netdev_mtu;
    memory.mtu_was_read = true;
  }
  port.mtu = memory.mtu;
  const std::scoped_lock lock(mutex_);
  ports_[number] = memory;
  return port;
}

void DeviceReader::read_network(const Directory& root, const Directory& device, Port& port) {
  if (port.netdev.empty()) {
    const Directory adapter_net = device / "device/net";
    const std::vector<std::string> interfaces = interfaces_of(adapter_net, port);
    if (!interfaces.empty()) port.netdev = interfaces.front();
    if (port.netdev.empty() && port.is_roce) port.netdev = device.text("parent");  // Soft-RoCE
    for (const std::string& name : interfaces) {
      if (auto ipoib = read_ipoib(adapter_net, name)) port.ipoib.push_back(std::move(*ipoib));
    }
  }
  if (port.netdev.empty() || port.link_layer != "Ethernet") return;

  const Directory net = root / "class/net";
  port.bond = read_bond(net, base_interface(net, port.netdev));
  for (const Gid& gid : port.gids) {
    if (!port.bond && !gid.netdev.empty() && gid.netdev != port.netdev)
      port.bond = read_bond(net, base_interface(net, gid.netdev));
  }
  if (!port.bond && port.gids.empty() && net.has(port.netdev + "/bonding_slave")) {  // Only a member was to be found.
    port.bond = read_bond(net, net.link_target(port.netdev + "/master"));
  }
  port.netdev_mtu = net.number(base_interface(net, port.netdev) + "/mtu");
  if (options_.roce && port.is_roce) port.roce = read_roce(root, device, port);
}

}  // namespace ibx::host
