#pragma once

#include <filesystem>
#include <map>

#include "infiniband_exporter/model/host.h"
#include "infiniband_exporter/sources/host/directory.h"

// What the PCI bus reports about adapters. `root` is sysfs, and `function` a PCI function's directory.
namespace ibx::host {

// Fills in the device's model and kind of function.
void identify_function(const Directory& function, Device& device);

// What an RDMA device hangs on: mostly a PCI function, below its bridges. Empty if there is none.
std::filesystem::path parent_of(const std::string& sysfs, const std::string& device);

// Their addresses, nearest first.
std::vector<std::string> bridges_above(const std::filesystem::path& function);

// Fills in the link and the errors of the device, and those of its `bridges`.
void read_pcie_links(const Directory& function, const std::vector<std::string>& bridges, Device& device);

// Whether the RDMA device is one of the functions that manage the NVSwitches of an HGX B200 or B300. For root this can
// take a while, as it reads the adapter's product data.
bool manages_nvswitches(const std::string& sysfs, const std::string& device, ReadGate& gate);

// None unless a GPU hangs on the same PCIe switch as the function. `proc` is procfs.
std::optional<GpuPath> read_gpu_path(const Directory& function, const std::vector<std::string>& bridges,
                                     const Directory& proc);

// Finds the network functions that show no RDMA device.
class FunctionScanner {
 public:
  std::vector<BareFunction> scan(const Directory& root);

 private:
  std::map<std::string, std::uint64_t> classes_;  // By address. A host has hundreds, and few are for networks.
};

}  // namespace ibx::host
