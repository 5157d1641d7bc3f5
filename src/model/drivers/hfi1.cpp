#include "infiniband_exporter/model/drivers.h"

namespace ibx::host {

// Omni-Path, in drivers/infiniband/hw/hfi1/chip.c. It has counters/.
Driver drivers::hfi1() {
  using enum KernelEvent;
  // clang-format off
  return {
    .names = {"hfi1"},
    .messages = {
      {"Aborted freeze recovery", fatal},
      {"Critical temperature reached", fatal},
      {"8051: Link width downgrade", degraded},
      {"QSFP cable temperature too high", degraded},
    },
  };
  // clang-format on
}

}  // namespace ibx::host
