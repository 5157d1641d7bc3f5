#pragma once

#include "infiniband_exporter/model/adapter_health.h"

namespace ibx::formats {

struct KernelLine {
  std::uint64_t sequence = 0;
  Time time{};
  std::string subject{};  // The PCI address that it names, or else the device's name.
  host::KernelEvent event = host::KernelEvent::harmless;
  std::string text{};  // Without the driver's prefix.
};

// Takes the first line of a record of /dev/kmsg. None unless the kernel itself wrote it, and it is a known message of
// an adapter's driver.
std::optional<KernelLine> parse_kernel_line(std::string_view record);

// Of any record.
std::optional<std::uint64_t> sequence_of_kernel_line(std::string_view record);

}  // namespace ibx::formats
