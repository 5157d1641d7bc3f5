#pragma once

#include <functional>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/model/physical.h"

// The memory of a pluggable module: SFF-8636 (QSFP), CMIS (QSFP-DD, OSFP, QSFP112) and SFF-8472 (SFP).
namespace ibx::formats {

// Bytes within one half of a page.
struct MemoryRange {
  static constexpr std::uint8_t kMainAddress = 0x50;

  std::uint8_t page = 0;
  unsigned first = 0;
  unsigned last = 0;
  std::uint8_t address = kMainAddress;
};

// Returns exactly the range's bytes.
using ReadMemory = std::function<Result<std::vector<std::uint8_t>>(const MemoryRange&)>;

// It never asks for a latched flag, since reading one clears it for the firmware and for all other readers.
Result<PortModule> decode_module_memory(const ReadMemory& read);

}  // namespace ibx::formats
