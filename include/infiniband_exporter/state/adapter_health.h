#pragma once

#include "infiniband_exporter/model/host.h"
#include "infiniband_exporter/state/trend.h"

namespace ibx::state {

// What an adapter's driver and its PCIe links have reported since the host booted.
struct AdapterHealth {
  // The lines of the kernel log that have one meaning.
  struct Logged {
    std::uint64_t count = 0;
    std::uint64_t sequence = 0;  // These three are of the latest line.
    Time time{};
    std::string text{};
    std::optional<Time> time_before{};
    bool is_forgotten = false;
  };

  struct Reporter {
    std::uint64_t errors = 0;
    bool is_in_error = false;
    std::optional<Time> rose_at{};
  };

  // Each returns whether there is something to store.
  bool take_boot(const std::string& id);
  // Where no boot id can be read. `log` is null if that is not read either.
  bool drop_lines_of_earlier_boots(const host::KernelLog* log, const std::string& pci_address, const std::string& name);
  bool take(const host::Device& device, Duration window);
  bool take(const host::KernelLog& log, const std::string& pci_address, const std::string& name);
  void forget();

  // The latest line of this meaning, unless a later one says that it is over. Null if there is none.
  const Logged* find_open(host::KernelEvent event) const;

  std::string boot_id{};
  std::map<host::KernelEvent, Logged> logged{};
  std::map<std::string, Reporter> reporters{};
  NamedTrend pcie{};  // By name_of_pcie_count().
};

std::string name_of_pcie_count(std::string_view address, std::size_t severity);

}  // namespace ibx::state
