#pragma once

#include <functional>
#include <optional>

#include "infiniband_exporter/model/probe.h"
#include "infiniband_exporter/probe/address.h"

namespace ibx::probe {

struct Destination {
  Address target;
  std::optional<Address> source{};
  std::optional<std::uint8_t> tos{};
};

// Resolves, connects and echoes, and fills in the outcome as it goes. `before_sending` is called once its device is
// known. Returns the index of the GID in use, if it connected.
std::optional<unsigned> exchange(const Destination& destination, Time deadline, Outcome& outcome,
                                 const std::function<void()>& before_sending);

// Why an echo of `bytes` did not come back, given those that did.
Failure explain_loss(const Outcome& outcome, std::size_t bytes, bool has_come_back_before);

Failure cannot_probe(Stage stage, const Error& error);

}  // namespace ibx::probe
