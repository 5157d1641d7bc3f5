#pragma once

#include "infiniband_exporter/mad/keyring.h"

namespace ibx::sources {

// The file of --fabric.m-key-file. If its keys differ by port, also the `neighbors` beside it.
Result<mad::PortKeys> load_port_keys(const std::string& path);

// It reads those files again when they change. While they cannot be read, it keeps the keys that it has.
std::shared_ptr<mad::Keyring> keyring_of(const std::string& path);

}  // namespace ibx::sources
