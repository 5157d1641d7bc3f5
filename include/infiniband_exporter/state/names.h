#pragma once

#include "infiniband_exporter/state/world.h"

namespace ibx::state {

std::string own_host_name();
formats::KnownDevice local_adapter(const std::string& adapter, Guid guid);

// What places can name in this world: its devices, those that have vanished or are only planned, and this host's
// adapters.
std::vector<formats::KnownDevice> known_devices(const World& world);

}  // namespace ibx::state
