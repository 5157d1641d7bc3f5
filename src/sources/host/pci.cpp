#include "infiniband_exporter/sources/host/pci.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"

namespace ibx::host {
namespace {

constexpr std::uint64_t kMellanox = 0x15b3;
constexpr std::uint64_t kConnectX7 = 0x1021;
constexpr std::size_t kManagementFunctions = 4;
constexpr double kManagementBitsPerSecond = 100e9;

// In a guest a virtual function has no physfn. These are the device ids of mlx4's and mlx5's.
constexpr auto kVirtualModels =
    std::to_array<std::uint64_t>({0x1002, 0x1004, 0x1012, 0x1014, 0x1016, 0x1018, 0x101a, 0x101c, 0x101e, 0xa2d3});

constexpr auto kGuestDrivers = std::to_array<std::string_view>({"pci-stub", "pciback", "uio_pci_generic", "igb_uio"});

bool is_infiniband_class(std::uint64_t code) { return code >> 8U == 0x0207 || code >> 8U == 0x0c06; }
bool is_network_class(std::uint64_t code) { return code >> 16U == 0x02 || is_infiniband_class(code); }

bool is_virtual(const Directory& function) {
  return function.has("physfn") || (function.number("vendor") == kMellanox &&
                                    std::ranges::count(kVirtualModels, function.number("device").value_or(0)) > 0);
}

std::string model_of(const Directory& function) {
  const std::string vendor = function.text("vendor");
  return vendor.empty() ? "" : vendor + ":" + function.text("device");
}

PcieLink read_link(const Directory& function, const std::string& kind) {
  PcieLink link{function.giga(kind + "_link_speed"), function.number(kind + "_link_width")};
  if (link.lanes == 0 || link.lanes > 32) link.lanes.reset();  // What a function without a link reports.
  return link;
}

// Each file ends in a line such as "TOTAL_ERR_COR 2".
PcieErrors read_pcie_errors(const Directory& function) {
  PcieErrors errors;
  for (std::size_t index = 0; index < errors.size(); ++index) {
    const std::string text = function.text(fmt::format("aer_dev_{}", kPcieSeverities[index]));
    if (text.find("TOTAL_ERR_") != std::string::npos) errors[index] = parse_decimal(split(text, ' ').back());
  }
  return errors;
}

// A ConnectX-3 that can do both link layers has the class of "other" controllers. On Ethernet it has an interface.
bool is_for_infiniband(const Directory& function, std::uint64_t code) {
  if (code >> 8U != 0x0280 || function.number("vendor") != kMellanox) return is_infiniband_class(code);
  return (function / "net").list().empty();
}

}  // namespace

void identify_function(const Directory& function, Device& device) {
  device.pci_model = model_of(function);
  device.pcie_maximum = read_link(function, "max");
  device.is_virtual_function = is_virtual(function);
  device.is_in_guest = device.is_virtual_function == true && !function.has("physfn");
  device.serves_virtual_functions = function.number("sriov_numvfs") > 0;
}

std::filesystem::path parent_of(const std::string& sysfs, const std::string& device) {
  std::error_code missing;
  const std::filesystem::path link = sysfs + "/class/infiniband/" + device + "/device";
  return std::filesystem::is_symlink(link, missing) ? std::filesystem::canonical(link, missing)
                                                    : std::filesystem::path();
}

std::vector<std::string> bridges_above(const std::filesystem::path& function) {
  std::vector<std::string> bridges;
  for (auto path = function.parent_path(); !slot_of(path.filename().native()).empty(); path = path.parent_path())
    bridges.push_back(path.filename());
  return bridges;
}

void read_pcie_links(const Directory& function, const std::vector<std::string>& bridges, Device& device) {
  device.pcie = read_link(function, "current");
  device.pcie_errors = read_pcie_errors(function);
  std::string upwards;
  for (const std::string& address : bridges) {
    const Directory bridge = function / (upwards += "../");
    device.bridges.push_back(
        {address, read_link(bridge, "current"), read_link(bridge, "max"), read_pcie_errors(bridge)});
  }
}

bool manages_nvswitches(const std::string& sysfs, const std::string& device, ReadGate& gate) {
  const Directory directory = Directory(sysfs, gate) / ("class/infiniband/" + device);
  const Directory function = directory / "device";
  const std::string slot(slot_of(parent_of(sysfs, device).filename().native()));
  if (slot.empty() || function.number("vendor") != kMellanox ||
      function.number("device").value_or(kConnectX7) < kConnectX7 ||
      !is_infiniband_class(function.number("class").value_or(0)) || is_virtual(function) ||
      directory.giga("ports/1/rate") > kManagementBitsPerSecond) {
    return false;
  }
  std::size_t functions = 0;
  bool has_product_data = false;
  for (unsigned number = 0; number < 8; ++number) {
    const Directory sibling = function / fmt::format("../{}.{}", slot, number);
    if (!is_infiniband_class(sibling.number("class").value_or(0)) || is_virtual(sibling)) continue;
    ++functions;
    const std::string product_data = sibling.text("vpd");
    if (product_data.find("SMDL=SW_MNG") != std::string::npos) return true;
    has_product_data = has_product_data || !product_data.empty();
  }
  // Only root can read that. But a card for data has no more than two InfiniBand functions.
  return !has_product_data && functions == kManagementFunctions;
}

std::vector<BareFunction> FunctionScanner::scan(const Directory& root) {
  const Directory bus = root / "bus/pci/devices";
  std::map<std::string, std::uint64_t> classes;
  std::vector<BareFunction> bare;
  for (const std::string& address : bus.list()) {
    const auto known = classes_.find(address);
    const auto code = known != classes_.end() ? known->second : bus.number(address + "/class");
    if (code) classes.emplace_hint(classes.end(), address, *code);
    if (!is_network_class(code.value_or(0))) continue;
    const Directory function = bus / address;
    const Directory devices = function / "infiniband";
    if (!devices.list().empty()) continue;
    const std::string driver = function.link_target("driver");
    const bool is_given_to_guest = driver.find("vfio") != std::string::npos;
    const bool is_given_away = is_given_to_guest || std::ranges::count(kGuestDrivers, driver) > 0 ||
                               devices.subdirectory_count() > 0;  // They are hidden, in a container's namespace.
    bare.push_back({address, model_of(function), driver, is_for_infiniband(function, *code), is_virtual(function),
                    is_given_away, is_given_to_guest});
  }
  classes_ = std::move(classes);
  return bare;
}

}  // namespace ibx::host
