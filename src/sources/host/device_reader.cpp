#include "infiniband_exporter/sources/host/device_reader.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/drivers.h"
#include "infiniband_exporter/sources/host/pci.h"

namespace ibx::host {
namespace {

constexpr Duration kMemoryLife = 1min;
constexpr unsigned kSpareSlots = 8;
constexpr std::uint64_t kIwarpNode = 4;

void read_rate(const Directory& directory, Port& port) {
  const std::string text = directory.text("rate");  // "2.5 Gb/sec (1X SDR)"
  if (const auto bits = parse_giga(text)) port.bytes_per_second = *bits / 8;
  const std::string_view mode = split(text, '(').back();
  port.lanes = parse_decimal(mode.substr(0, mode.find('X')));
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
      if (!type.empty()) gid.type = type == "RoCE v2" ? GidType::roce_v2 : GidType::roce_v1;
    }
    if (port.is_ethernet()) gid.netdev = directory.text("gid_attrs/ndevs/" + slot);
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

void identify_adapter(const Directory& root, const Directory& directory, Device& device) {
  const Directory adapter = directory / "device";
  if (!adapter) return;
  identify_function(adapter, device);
  device.numa_node = adapter.number("numa_node");
  device.driver = adapter.link_target("driver");
  if (!device.driver.empty()) device.driver_version = root.text("module/" + device.driver + "/version");
}

}  // namespace

std::optional<Device> DeviceReader::read() {
  const Directory root(options_.sysfs, gate_);
  const Directory directory = root / ("class/infiniband/" + name_);
  if (!directory) return std::nullopt;
  const Identity identity = identify(root, directory);
  Device device = identity.device;
  const Directory adapter = directory / "device";
  read_pcie_links(adapter, identity.bridges, device);
  read_temperatures(adapter / "hwmon", device);
  if (!device.manages_nvswitches) device.hw_counters = (directory / "hw_counters").counters(open_files_);
  const auto resources = [&] { return kernel_->rdma_resources(name_); };
  device.resources =
      gate_.pass(ReadGate::Key("resources"), resources, ReadGate::Retry::with_back_off).value_or(Counters{});
  if (!device.pci_model.empty()) read_reporters(identity, device);
  auto addresses = gate_.pass(ReadGate::Key("addresses"), [&] { return kernel_->ipv4_addresses(); });
  const Context context{root, directory, identity, AdapterInterfaces(adapter / "net"),
                        std::move(addresses).value_or(std::vector<InterfaceAddress>())};
  device.serves_virtual_functions = device.serves_virtual_functions || context.interfaces.has_representors();
  for (const unsigned number : (directory / "ports").list_numbers()) device.ports.push_back(read_port(context, number));
  find_unused_planes(device);
  if (!root.has("class/infiniband/" + name_))
    return std::nullopt;  // It went while it was read, and has no fault of its own.
  return device;
}

void DeviceReader::read_reporters(const Identity& identity, Device& device) {
  // One key for all, since the devices of an adapter hang together.
  device.reporters = gate_.pass(ReadGate::Key("devlink"), [&] {
    auto reporters = kernel_->health_reporters("pci", device.pci_address);
    for (const std::string& part : identity.ethernet_parts) {
      const auto more = reporters ? kernel_->health_reporters("auxiliary", part) : std::nullopt;
      if (more) reporters->insert(reporters->end(), more->begin(), more->end());
    }
    return reporters;
  });
}

DeviceReader::Identity DeviceReader::identify(const Directory& root, const Directory& directory) {
  std::unique_lock lock(mutex_);
  if (identity_.expires > Steady::now()) return identity_;
  const bool is_first = identity_.expires == Time{};
  const bool manages = identity_.device.manages_nvswitches;  // It cannot change, and is slow to read.
  lock.unlock();
  const unsigned shortages = gate_.shortages;
  Identity identity{Steady::now() + kMemoryLife,
                    {name_, directory.text("board_id"), directory.text("fw_ver"), directory.text("hca_type"),
                     directory.text("node_guid")},
                    directory.number("node_type") == kIwarpNode};
  identify_adapter(root, directory, identity.device);
  identity.device.manages_nvswitches = is_first ? manages_nvswitches(options_.sysfs, name_, gate_) : manages;
  const std::filesystem::path parent = parent_of(options_.sysfs, name_);
  identity.device.pci_address = parent.filename();
  identity.bridges = bridges_above(parent);
  const Directory function = directory / "device";
  identity.device.gpu_path = read_gpu_path(function, identity.bridges, Directory(options_.procfs, gate_));
  identity.ethernet_parts = function.list();
  std::erase_if(identity.ethernet_parts, [](const std::string& name) { return !name.starts_with("mlx5_core.eth."); });
  if (gate_.shortages != shortages) return identity;
  lock.lock();
  return identity_ = identity;
}

DeviceReader::PortMemory DeviceReader::recall(const Port& port) {
  const std::scoped_lock lock(mutex_);
  const PortMemory& memory = ports_[port.number];
  if (memory.expires > Steady::now() && memory.state == port.state) return memory;
  return {.expires = Steady::now() + kMemoryLife, .state = port.state};
}

// False if sysfs is mounted in another network namespace. It has no counters then, and its interfaces are not ours.
bool DeviceReader::read_counters(const Directory& directory, Port& port) {
  port.counters = (directory / "counters").counters(open_files_);
  port.legacy_counters = (directory / "counters_ext").counters(open_files_);
  if (const Directory hw_counters = directory / "hw_counters") {
    // On mlx5 this one fills the cache for the rest.
    port.hw_counters = hw_counters.counters(open_files_, "rx_write_requests");
    return true;
  }
  const auto ask = [&] { return kernel_->rdma_counters(name_, port.number); };
  port.hw_counters =
      gate_.pass(ReadGate::Key("counters") / std::to_string(port.number), ask, ReadGate::Retry::with_back_off)
          .value_or(Counters{});
  return port.hw_counters.empty();
}

Port DeviceReader::read_port(const Context& context, unsigned number) {
  const bool iwarp = context.identity.iwarp;
  const Directory directory = context.directory / fmt::format("ports/{}", number);
  Port port{number, directory.number("state"), directory.number("phys_state")};
  read_rate(directory, port);
  port.link_layer = directory.text("link_layer");
  port.is_roce = port.is_ethernet() && !iwarp;
  const bool lacks_interface = context.interfaces.has_representors() && context.interfaces.of(port).empty();
  if (!port.is_ethernet()) {  // Each of these is a firmware command.
    port.lid = directory.number("lid");
    port.sm_lid = directory.number("sm_lid");
  }
  // A function that manages NVSwitches refuses to report its counters, and logs each attempt.
  const bool is_our_namespace = context.identity.device.manages_nvswitches || read_counters(directory, port);

  PortMemory memory = recall(port);
  read_gids(directory, iwarp, memory.gid_slots, port);
  read_pkeys(directory / "pkeys", memory.pkey_slots, port);
  if (!port.gids.empty()) port.netdev = port.gids.front().netdev;
  port.is_representor = lacks_interface && !context.interfaces.has(port.netdev);
  if (is_our_namespace) read_network(context, port);
  if (is_our_namespace) read_addresses(context, port);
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

void DeviceReader::read_addresses(const Context& context, Port& port) {
  for (const InterfaceAddress& address : context.addresses) {
    if (std::ranges::count(port.gids, address.netdev, &Gid::netdev) +
            std::ranges::count(port.ipoib, address.netdev, &IpoibInterface::netdev) ==
        0)
      continue;
    read_arp_settings(context.root / "class/net", Directory(options_.procfs + "/sys/net/ipv4/conf", gate_),
                      port.addresses.emplace_back(address));
  }
}

void DeviceReader::read_network(const Context& context, Port& port) {
  const Directory& root = context.root;
  const Directory& device = context.directory;
  if (port.netdev.empty()) {
    const Directory adapter_net = device / "device/net";
    const std::vector<std::string> interfaces = context.interfaces.of(port);
    if (!interfaces.empty()) port.netdev = interfaces.front();
    if (port.netdev.empty() && port.is_roce) port.netdev = device.text("parent");  // Soft-RoCE
    for (const std::string& name : interfaces) {
      if (auto ipoib = read_ipoib(adapter_net, name)) port.ipoib.push_back(std::move(*ipoib));
    }
  }
  if (port.netdev.empty() || !port.is_ethernet()) return;

  const Directory net = root / "class/net";
  port.bond = read_bond(net, base_interface(net, port.netdev));
  for (const Gid& gid : port.gids) {
    if (!port.bond && !gid.netdev.empty() && gid.netdev != port.netdev)
      port.bond = read_bond(net, base_interface(net, gid.netdev));
  }
  if (!port.bond && port.gids.empty() && net.has(port.netdev + "/bonding_slave")) {  // Only a member was to be found.
    port.bond = read_bond(net, net.link_target(port.netdev + "/master"));
  }
  const std::string base = base_interface(net, port.netdev);
  port.is_bonds_backup = !port.bond && is_backup_in_bond(net, base);
  port.netdev_mtu = net.number(base + "/mtu");
  if (port.bond) {
    for (const BondMember& member : port.bond->members) port.wires.push_back(read_wire(net, member.netdev));
  } else {
    port.wires.push_back(read_wire(net, base));
  }
  for (Wire& wire : port.wires) {
    if (!driver_named(context.identity.device.driver).fills_interface_crc_errors) wire.crc_errors.reset();
    const auto ask = [&] { return std::optional(read_down_reason(wire.netdev)); };
    if (!port.has_link_on(wire.netdev))
      wire.down_reason = gate_.pass(ReadGate::Key("link") / wire.netdev, ask).value_or("");
  }
  if (options_.roce && port.is_roce) port.roce = read_roce(root, device, port);
}

}  // namespace ibx::host
